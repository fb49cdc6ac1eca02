"""A calibration as text and as a plot."""

import textwrap
from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING

from opt_model.files import StrPath
from opt_model.report.figures import literal, new_figure, save_figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from opt_model.calibration.outcome import Calibration, Prediction

_REASONS_SHOWN = 5
_PANELS_SHOWN = 12


def render(calibration: "Calibration", output: StrPath) -> str:
    start, chip = calibration.start, calibration.chip
    tested = len(calibration.predictions)
    note = f" and tested on {tested} (--fit-calls takes more)" * (calibration.fitted_rows < tested)
    lines = [f"{start.name} fitted to {calibration.fitted_rows} measured times{note}", ""]
    titles = " ".join(f"{when + ': median':>15} {'p90':>6}" for when in ("before", "after"))
    lines.append(f"{'error on held-out shapes':<40} {'rows':>5} {titles}")
    for score in calibration.scores:
        errors = " ".join(f"{median:>15.1%} {p90:>6.1%}" for median, p90 in (score.before, score.after))
        lines.append(f"{_label(score.series, score.operator, score.timing):<40} {score.rows:>5} {errors}")
    lines += ["", f"{'fitted constant':<24} {'before':>9} {'after':>9}"] * bool(calibration.fitted)
    for name in calibration.fitted:
        note = "  at the end of its plausible range" * (name in calibration.at_limit)
        lines.append(f"{name:<24} {getattr(start, name):>9g} {getattr(chip, name):>9g}{note}")
    lines += [
        "",
        *textwrap.wrap(
            f"left alone, as the times do not determine another value: {', '.join(calibration.left_alone) or 'none'}",
            100,
            subsequent_indent="  ",
        ),
    ]
    if calibration.host_offset_us is not None:
        lines.append(
            f"host overhead of the host_wall rows: {calibration.host_offset_us:.1f} us (no part of a prediction)"
        )
    places: dict[str, list[str]] = defaultdict(list)
    for where, reason in calibration.skipped:
        places[reason].append(where)
    commonest = sorted(places.items(), key=lambda item: -len(item[1]))
    for reason, (first, *others) in commonest[:_REASONS_SHOWN]:
        lines.append(f"skipped {first}" + f" and {len(others)} more" * bool(others) + f": {reason}")
    if rest := sum(len(rows) for _, rows in commonest[_REASONS_SHOWN:]):
        lines.append(f"skipped {rest} more rows; --json lists them all")
    return "\n".join([*lines, f"wrote {output}"])


def plot(predictions: Sequence["Prediction"], path: StrPath, roofline: Sequence["Prediction"] = ()) -> None:
    """Held-out predictions against measured times, with a panel for each set of tuned rows."""
    groups, beside = _by_label(predictions), _by_label(roofline)
    labels = sorted(sorted(groups, key=lambda label: -len(groups[label]))[:_PANELS_SHOWN])
    columns = min(3, len(labels))
    rows = -(-len(labels) // columns)
    figure = new_figure(max(5, 3.7 * columns), 3.7 * rows)
    for place, label in enumerate(labels, 1):
        _panel(figure.add_subplot(rows, columns, place), label, groups[label], beside[label])
    figure.supxlabel("measured time (µs)")
    figure.supylabel("predicted on held-out shapes (µs)")
    save_figure(figure, path)


def _by_label(predictions: Sequence["Prediction"]) -> dict[str, list["Prediction"]]:
    groups: dict[str, list[Prediction]] = defaultdict(list)
    for prediction in predictions:
        if (row := prediction.measurement).tuned:
            groups[_label(row.series, row.problem.operator, row.timing)].append(prediction)
    return groups


def _panel(axes: "Axes", label: str, group: Sequence["Prediction"], roofline: Sequence["Prediction"]) -> None:
    measured, predicted = [p.measurement.duration_us for p in group], [p.held_out_us for p in group]
    ends = min(measured + predicted) / 1.5, max(measured + predicted) * 1.5
    axes.fill_between(ends, [0.8 * end for end in ends], [1.2 * end for end in ends], color="0.87", label="within 20%")
    axes.plot(ends, ends, color="0.45", linewidth=0.7)
    if roofline:
        times, estimates = [p.measurement.duration_us for p in roofline], [p.held_out_us for p in roofline]
        axes.scatter(times, estimates, s=12, marker="+", color="tab:orange", linewidths=0.6, label="fitted roofline")
    axes.scatter(
        measured,
        predicted,
        s=10,
        alpha=0.7,
        linewidths=0,
        zorder=3,
        color="tab:blue",
        label=f"model, {len(group)} rows",
    )
    axes.set(xscale="log", yscale="log", xlim=ends, ylim=ends)
    axes.set_title(literal(label), fontsize=10)
    axes.legend(loc="upper left", frameon=False, fontsize=8)


def _label(series: str, operator: str, timing: str) -> str:
    return f"{' '.join(series.split())[:24] or operator} ({timing})"
