"""Fit each family from its unfitted constants, and report the cross-validated error beside a fitted roofline's.

python benchmarks/accuracy.py matmul_measured.csv attention_measured.csv [--write] [--plot docs/accuracy.png]
"""

import argparse
import csv
from collections import defaultdict
from itertools import combinations

import numpy as np
from scipy.optimize import least_squares

from opt_model import load_chip
from opt_model.calibration import calibrate, read_measurements
from opt_model.calibration.measurements import chip_of
from opt_model.calibration.outcome import scores, spread
from opt_model.hardware.catalogue import errors_toml, family_file, unfitted
from opt_model.hardware.chip import FAMILIES
from opt_model.report import calibration as report

# The groups of the measured file in which nothing but the tiling changes, other than by the swizzle alone.
SAME_KERNEL = (
    "catlass-05-",
    "catlass-tune-2",
    "catlass-tune-3",
    "catlass-tune-4",
    "devkit-A2-1core",
    "devkit-950-1core",
)


def ratio(prediction):
    return prediction.held_out_us / prediction.measurement.duration_us


def peak_times_us(row, base):
    """The useful multiplications at the Cube's peak, and the unavoidable bytes at HBM's."""
    chip = chip_of(row, base, base.name, None)
    boundless_hbm = chip.with_parameters({"ddr_rate": 1e5})
    many_cores = chip.with_parameters({"cores": 1024, "clock_mhz": 1e5})
    return [each.microseconds(row.problem.floor_cycles(each)) for each in (boundless_hbm, many_cores)]


def roofline_predictions(calibration, operator):
    """Launch + the longer of the two peak times, each over an efficiency, + the host's offset. The folds are ours."""
    kept = [p for p in calibration.predictions if p.measurement.tuned and p.measurement.problem.operator == operator]
    if not kept:
        return []
    peaks = np.array([peak_times_us(p.measurement, calibration.start) for p in kept])
    measured = np.array([p.measurement.duration_us for p in kept])
    timings, folds = np.array([p.measurement.timing for p in kept]), np.array([p.fold for p in kept])
    weights = np.array([np.mean(timings == timing) ** -0.25 for timing in timings])

    def times(x):
        return x[0] + (peaks / x[1:3]).max(axis=1) + x[3] * (timings == "host_wall")

    held_out = np.empty(len(kept))
    for fold in set(folds):
        seen = folds != fold
        fit = least_squares(
            lambda x, seen=seen: (weights * np.log(times(x) / measured))[seen],
            [3, 0.9, 0.9, 30],
            bounds=(0.01, 100),
            loss="soft_l1",
            f_scale=0.06,
        )
        held_out[~seen] = times(fit.x)[~seen]
    return [p._replace(held_out_us=time) for p, time in zip(kept, held_out, strict=True)]


def print_table(calibration, roofline):
    for ours, theirs in zip(calibration.scores, scores(roofline, by_series=True), strict=True):
        cells = [f"{s.median:.1%} / {s.p90:.1%}" for s in (ours.after, ours.before, theirs.after)]
        print(f"| {ours.series or ours.operator} | {ours.timing} | {ours.rows} |", " | ".join(cells), "|")


def print_orders(predictions, groups):
    """Pairs of rows that differ in their tiling alone, and in their times by over 10%."""
    members = defaultdict(list)
    for prediction in predictions:
        if (group := groups.get(prediction.measurement.where, "")).startswith(SAME_KERNEL):
            members[group].append(prediction)
    for group, rows in sorted(members.items()):
        for fast, slow in combinations(sorted(rows, key=lambda p: p.measurement.duration_us), 2):
            measured = fast.measurement.duration_us, slow.measurement.duration_us
            if measured[1] > 1.1 * measured[0]:
                verdict = "same order" if fast.held_out_us < slow.held_out_us else "WRONG ORDER"
                print(f"{group}: measured {measured}, predicted {fast.held_out_us:.1f} and {slow.held_out_us:.1f}")
                print(f"  {verdict}")


def print_rows(title, predictions):
    print(f"\n{title}: median and p90 {tuple(spread(map(ratio, predictions)))}")
    for prediction in predictions:
        row = prediction.measurement
        pins = " ".join(str(value) for _, value in row.pins)
        print(f"  {ratio(prediction) - 1:+5.0%} of {row.duration_us:7.1f} us,", row.soc, *row.problem.describe(), pins)


def write_profile(calibration):
    path = family_file(calibration.chip.family)
    kept = path.read_text().partition("\n[fitted]\n")[0]
    fitted = "".join(f"{name} = {getattr(calibration.chip, name)}\n" for name in calibration.fitted)
    path.write_text(f"{kept}\n[fitted]\n{fitted}{errors_toml(calibration.chip.errors)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+")
    parser.add_argument("--write", action="store_true", help="store the fits in the shipped profiles")
    parser.add_argument("--plot")
    args = parser.parse_args()
    readings = read_measurements(args.paths)
    calibrations = [
        calibrate(readings, unfitted(load_chip(family)), fit_calls=len(readings.usable)) for family in FAMILIES
    ]
    predictions = [prediction for calibration in calibrations for prediction in calibration.predictions]

    for calibration in calibrations:
        print(report.render(calibration, family_file(calibration.chip.family) if args.write else "nothing"), end="\n\n")
        if args.write:
            write_profile(calibration)
    print("| Set | Timing | Rows | Fitted | Unfitted | Fitted roofline |")
    rooflines = []
    for calibration in calibrations:
        roofline = [p for operator in ("matmul", "attention") for p in roofline_predictions(calibration, operator)]
        print_table(calibration, roofline)
        rooflines += roofline
    groups = {}
    for path in args.paths:
        with open(path, newline="") as file:
            groups |= {f"{path}, row {i}": row.get("group", "") for i, row in enumerate(csv.DictReader(file), 2)}
    print_orders(predictions, groups)
    if nz := [p for p in predictions if getattr(p.measurement.problem, "b_format", "") == "nz"]:
        print_rows("NZ weights", nz)
    series = defaultdict(list)
    for prediction in predictions:
        if prediction.measurement.tuned:
            series[prediction.measurement.series or prediction.measurement.problem.operator].append(prediction)
    for name, rows in series.items():
        print_rows(f"the worst of {name}", sorted(rows, key=lambda p: -abs(ratio(p) - 1))[:8])
    if args.plot:
        report.plot([p for p in predictions if p.measurement.timing != "unknown"], args.plot, rooflines)


if __name__ == "__main__":
    main()
