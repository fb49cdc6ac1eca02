"""`tileproof calibrate`."""

import argparse
import os
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from opt_model.cli import options
from opt_model.cli.progress import progress_bar
from opt_model.errors import InputError

if TYPE_CHECKING:
    from opt_model.calibration import Readings

EXAMPLE = (
    "tileproof calibrate times.csv --chip 910B2 --output mine.toml\ntileproof matmul 512 4096 4096 --chip mine.toml"
)
_CALLS_PER_JOB, _MOST_JOBS = 100, 8  # with less to do, a process takes longer to start than it saves


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "measurements",
        nargs="+",
        metavar="MEASUREMENTS",
        help="a CSV with m,n,k or seq_q,seq_kv,head_dim, and dtype,duration_us; or a profiler's export",
    )
    parser.add_argument("--output", required=True, metavar="CHIP.toml", help="the profile to write, for --chip")
    options.add_chip(parser)
    parser.add_argument("--fit-calls", type=options.number, metavar="N", help="fit to N different calls at most (300)")
    parser.add_argument(
        "--jobs", type=options.number, metavar="N", help="solve in N processes (by the size of the file)"
    )
    parser.add_argument("--plot", metavar="FILE", help="plot held-out predictions against the measured times")
    options.add_json(parser)


def run(args: argparse.Namespace) -> int:
    _check_output(Path(args.output))
    from opt_model.calibration import calibrate, read_measurements
    from opt_model.calibration.calibrating import FIT_CALLS
    from opt_model.hardware.catalogue import limited
    from opt_model.report import calibration as report
    from opt_model.report.figures import plot_format
    from opt_model.workloads.runner import Runner

    if args.plot is not None:
        plot_format(args.plot)
    readings = read_measurements(args.measurements)
    chip = options.chip_of(argparse.Namespace(chip=args.chip or _commonest_soc(readings), set=args.set, cores=None))
    limited(chip, args.cores)
    for cores, clock_mhz in readings.devices:
        if args.chip is None and (cores, clock_mhz) != (chip.cores, chip.clock_mhz):
            raise InputError(f"the profile is from {cores} cores at {clock_mhz} MHz, not from {chip.name}; give --chip")
    runner = Runner(_jobs_for(readings) if args.jobs is None else args.jobs, progress=progress_bar)
    calibration = calibrate(readings, chip, args.cores, FIT_CALLS if args.fit_calls is None else args.fit_calls, runner)
    if args.plot is not None:
        report.plot(calibration.predictions, args.plot)
    calibration.save(args.output)
    if args.json:
        options.print_json(calibration.to_dict() | {"output": args.output})
    else:
        print(report.render(calibration, args.output))
    return 0


def _check_output(path: Path) -> None:
    """Before the fit, which takes a while."""
    if path.suffix.lower() != ".toml":
        raise InputError(f"--output must end in .toml, which is how --chip knows a profile; {path} does not")
    if os.path.isdir(path) or not os.path.isdir(path.parent):
        raise InputError(f"cannot write {path}: " + ("it is a folder" if os.path.isdir(path) else "no such folder"))


def _jobs_for(readings: "Readings") -> int:
    calls = len({(row.problem, row.pins) for row in readings.usable})
    return max(1, min(calls // _CALLS_PER_JOB, os.cpu_count() or 1, _MOST_JOBS))


def _commonest_soc(readings: "Readings") -> str | None:
    from opt_model.calibration.measurements import shipped_soc

    socs: Counter[str] = Counter()
    for row in readings.usable:
        with suppress(InputError):  # the fit lists such a row as skipped
            socs[shipped_soc(row.soc).name] += 1
    return max(sorted(socs), key=socs.__getitem__, default=None)
