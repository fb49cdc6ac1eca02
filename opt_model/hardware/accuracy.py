"""What a result may say about its own accuracy."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from opt_model.hardware.chip import Chip
from opt_model.hardware.validation import TIMINGS, HeldOutError


@dataclass(frozen=True)
class Accuracy:
    family: str
    operator: str
    errors: tuple[HeldOutError, ...]  # of this operator, the most trustworthy timing first
    unmeasured: tuple[str, ...]  # the features of the problem that those errors do not cover
    edited: bool  # a fitted constant has been changed since the errors were found

    @property
    def line(self) -> str:
        if self.edited:
            return "error unknown: fitted constants were changed, and nothing was measured with these"
        if not self.errors:
            return f"error unknown: nothing was measured for {self.operator} on the {self.family} family"
        error = self.errors[0]
        return (
            f"cross-validated error: median {error.median:.0%}, p90 {error.p90:.0%} "
            f"({error.rows} {error.operator} {error.timing} times, {self.family} family)"
        ) + f"; not measured: {', '.join(self.unmeasured)}" * bool(self.unmeasured)

    def to_dict(self) -> dict[str, Any]:
        first = self.errors[0] if self.errors else None
        return {
            "family": self.family,
            "operator": self.operator,
            "measured": first is not None,
            "median_error": first and first.median,
            "p90_error": first and first.p90,
            "errors": [asdict(error) for error in self.errors],
            "unmeasured": list(self.unmeasured),
            "summary": self.line,
        }


def accuracy_of(chip: Chip, operator: str, unmeasured: Sequence[str] = ()) -> Accuracy:
    """The cross-validated error that `chip`'s profile records for `operator`."""
    found = [error for error in chip.errors if error.operator == operator and not chip.edited]
    found.sort(key=lambda error: TIMINGS.index(error.timing))
    return Accuracy(chip.family, operator, tuple(found), tuple(unmeasured), chip.edited)
