"""What a calibration returns."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from opt_model.calibration.measurements import Measurement
from opt_model.calibration.predictions import CONSTANTS
from opt_model.files import StrPath, write_whole
from opt_model.hardware import PARAMETERS, Chip
from opt_model.hardware.catalogue import profile_toml
from opt_model.hardware.validation import HeldOutError


class Spread(NamedTuple):
    """Of |predicted / measured - 1|."""

    median: float
    p90: float


class Prediction(NamedTuple):
    """One row's optimum, with the host's offset where its time includes that."""

    measurement: Measurement
    before_us: float
    held_out_us: float  # under constants that were fitted without its shape
    fold: int


class Score(NamedTuple):
    series: str
    operator: str
    timing: str
    rows: int
    before: Spread
    after: Spread


def spread(ratios: Iterable[float]) -> Spread:
    errors = np.abs(np.fromiter(ratios, float) - 1)
    return Spread(*(round(float(value), 4) for value in np.percentile(errors, [50, 90])))


def scores(predictions: Iterable[Prediction], *, by_series: bool) -> list[Score]:
    """The error on the tuned rows. Kinds of timing are never pooled."""
    groups: dict[tuple[str, str, str], list[Prediction]] = defaultdict(list)
    for prediction in predictions:
        if (row := prediction.measurement).tuned:
            groups[row.series * by_series, row.problem.operator, row.timing].append(prediction)
    return [
        Score(
            *key,
            len(group),
            spread(p.before_us / p.measurement.duration_us for p in group),
            spread(p.held_out_us / p.measurement.duration_us for p in group),
        )
        for key, group in sorted(groups.items())
    ]


def held_out_errors(predictions: Iterable[Prediction]) -> tuple[HeldOutError, ...]:
    return tuple(
        HeldOutError(operator=score.operator, timing=score.timing, rows=score.rows, **score.after._asdict())
        for score in scores(predictions, by_series=False)
    )


@dataclass(frozen=True, kw_only=True)
class Calibration:
    start: Chip
    chip: Chip  # fitted over all folds, and carrying the held-out errors
    host_offset_us: float | None  # of the `host_wall` rows; no part of the chip or of its predictions
    fitted_rows: int  # the others only test the fit
    predictions: Sequence[Prediction]
    skipped: Sequence[tuple[str, str]]  # where, and why

    @property
    def scores(self) -> list[Score]:
        return scores(self.predictions, by_series=True)

    @property
    def fitted(self) -> list[str]:
        return [name for name in CONSTANTS if getattr(self.chip, name) != getattr(self.start, name)]

    @property
    def left_alone(self) -> list[str]:
        return [name for name in CONSTANTS if name not in self.fitted]

    @property
    def at_limit(self) -> list[str]:
        """The constants that the data push to an end of their plausible range."""
        return [name for name in self.fitted if getattr(self.chip, name) in (PARAMETERS[name].plausible or ())]

    def save(self, path: StrPath) -> None:
        write_whole(path, profile_toml(self.chip, f"Fitted by tileproof calibrate to {self.fitted_rows} times."))

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return {
            "chip": self.start.name,
            "rows": len(self.predictions),
            "fitted_rows": self.fitted_rows,
            "errors": [
                {"set": score.series, "operator": score.operator, "timing": score.timing, "rows": score.rows}
                | {"before": score.before._asdict(), "after": score.after._asdict()}
                for score in self.scores
            ],
            "fitted": {
                name: {"before": getattr(self.start, name), "after": getattr(self.chip, name)} for name in self.fitted
            },
            "at_limit": self.at_limit,
            "left_alone": self.left_alone,
            "host_offset_us": self.host_offset_us,
            "skipped": [{"row": where, "reason": reason} for where, reason in self.skipped],
        }
