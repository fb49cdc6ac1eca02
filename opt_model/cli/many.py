"""What `workload` and `kernels` share: reading the file, running many solves, and writing the answer."""

import argparse
import io
import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from opt_model.cli import options
from opt_model.cli.progress import progress_bar, say
from opt_model.errors import InputError, one_of
from opt_model.files import write_whole

if TYPE_CHECKING:
    from opt_model.workloads.batch import WorkloadResult
    from opt_model.workloads.runner import Runner
    from opt_model.workloads.workload import Workload

_NOT_THE_WORK = ("jobs", "scheduler", "json", "csv", "output", "plot", "count")


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a CSV of shapes, a profiler's export, or a model's config.json")
    parser.add_argument("--dtype", metavar="T", help="for rows that give none; for a config, in place of its own")
    options.add_chip(parser)
    options.add_assignments(parser, "--fix", "pin a plan field")
    parser.add_argument("--target", metavar="NAME", help="keep to a library's limits: catlass, tcube, arch35 or triton")

    model = parser.add_argument_group("for a config.json")
    model.add_argument("--tokens", type=options.numbers, metavar="T1,T2", help="tokens in a step (1,16,4096)")
    model.add_argument("--tp", type=options.number, metavar="N", help="tensor-parallel ranks (1)")
    model.add_argument("--context", type=options.number, metavar="N", help="cached tokens in a decode step (4096)")
    model.add_argument("--phase", metavar="PHASE", help="decode, prefill, or auto: decode up to 256 tokens (auto)")

    scale = parser.add_argument_group("scale").add_mutually_exclusive_group()
    scale.add_argument("--jobs", type=options.number, default=1, metavar="N", help="solve in N processes (1)")
    scale.add_argument("--scheduler", metavar="ADDRESS", help="solve on a Dask cluster")

    output = parser.add_argument_group("output")
    output.add_argument("--output", metavar="FILE", help="write to a file: JSON for .json, CSV for .csv, or the export")
    output.add_argument("--export", metavar="FORMAT", help="a dispatch table: catlass, tcube, arch35, header or triton")
    output.add_argument("--plot", metavar="FILE", help="draw the shapes on a roofline (.png, .svg, .pdf)")
    style = output.add_mutually_exclusive_group()
    style.add_argument("--json", action="store_true", help="print one JSON value")
    style.add_argument("--csv", action="store_true", help="print CSV")


def inputs(args: argparse.Namespace) -> tuple["Workload", dict[str, Any]]:
    """The workload and the arguments of its solve. Whatever can be refused is refused here, before the long run."""
    from opt_model.report.exports import TABLE_FORMATS, implied_target
    from opt_model.report.figures import plot_format
    from opt_model.workloads.reading import read_workload

    target = args.target
    if args.export is not None:
        if args.export.lower() == "cpsat":
            raise InputError("cpsat is the model of one problem; export it from `tileproof matmul` or `attention`")
        target = implied_target(one_of("export format", args.export, TABLE_FORMATS), target)
        if args.csv and args.output is None:
            raise InputError("--csv and --export would both print; give the export an --output")
    if args.plot is not None:
        plot_format(args.plot)
    for path in (args.output, args.plot):
        if path is not None:
            _check_destination(path, args.file)
    solving = {"chip": options.chip_of(args), "fix": options.assignments("--fix", args.fix), "target": target}
    reading = {name: getattr(args, name) for name in ("dtype", "tokens", "tp", "context", "phase")}
    return read_workload(args.file, **reading), solving


def _check_destination(path: str, source: str) -> None:
    if os.path.isdir(path) or not path or not os.path.isdir(os.path.dirname(path) or "."):
        raise InputError(f"cannot write {path!r}: " + ("it is a folder" if os.path.isdir(path) else "no such folder"))
    if os.path.isfile(path) and os.path.isfile(source) and os.path.samefile(path, source):
        raise InputError(f"{path} is the input, and would be overwritten; name another file")


@contextmanager
def running(args: argparse.Namespace) -> Iterator["Runner"]:
    """A runner whose journal lasts until the block has written the answer."""
    import logging

    from opt_model.workloads.cluster import dask_executor
    from opt_model.workloads.journal import Journal, default_path
    from opt_model.workloads.runner import Runner

    command = {name: value for name, value in vars(args).items() if name not in _NOT_THE_WORK}
    with ExitStack() as stack:
        runner = Runner(args.jobs, progress=progress_bar)
        try:
            journal = Journal(default_path(command | {"file": os.path.abspath(args.file)}))
            runner.journal = stack.enter_context(journal.until_done())
        except InputError as error:
            say(f"{error}, so this run cannot be resumed; set XDG_STATE_HOME to a folder of yours")
        if args.scheduler is not None:
            logging.disable(logging.ERROR)  # Dask logs a traceback for each lost connection, which we report in a line
            stack.callback(logging.disable, logging.NOTSET)
            runner.executor = stack.enter_context(dask_executor(args.scheduler, say))
        had = len(runner.journal.saved) if runner.journal else 0
        try:
            yield runner
        except KeyboardInterrupt:
            if runner.journal and runner.journal.saved:
                say(f"interrupted with {len(runner.journal.saved):,} results kept; the same command goes on from there")
            raise
        if runner.resumed:
            say(f"resumed with {runner.resumed:,} results of an interrupted run")
        elif had:
            say(f"an interrupted run's {had:,} results were not used: the chip, the model or the shapes have changed")


def write(
    args: argparse.Namespace,
    solved: "WorkloadResult",
    as_dict: Callable[[], dict[str, Any]],
    as_text: Callable[[], str],
) -> None:
    """Write the file that was asked for, and print the rest."""
    from opt_model.report.workload import as_csv, heading, remarks

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # names may be in any script, whatever the locale
    exported = None
    if args.export is not None and solved.results:
        from opt_model.report.exports.writing import export_table

        exported = export_table(solved.results, args.export, remarks(solved))
    if args.plot is not None and solved.results:
        from opt_model.report.roofline import plot_roofline

        plot_roofline(solved, args.plot)

    def text(style: str) -> str:
        if style == "json":
            return json.dumps(as_dict() | ({"export": exported} if exported else {}), indent=2, allow_nan=False) + "\n"
        return as_csv(as_dict()["results"]) if style == "csv" and solved.results else as_text()

    style = "json" if args.json else "csv" if args.csv else None
    if args.output is not None and solved.results:
        suffix = Path(args.output).suffix.lower()[1:]
        file_style = suffix if suffix in ("json", "csv") else style or "table"
        content = exported or text(file_style)
        needs_mark = not exported and file_style == "csv" and not content.isascii()  # or Excel misreads the names
        write_whole(args.output, "\ufeff" * needs_mark + content)
        if style is None:
            print(as_text() if exported else "\n".join([heading(solved), *remarks(solved)]))
            print(f"Wrote {args.output}.")
            return
    sys.stdout.write(text(style) if style else exported or as_text())
    if style == "csv" or (exported and style is None):  # the table would have shown these
        for line in remarks(solved):
            say(line)
