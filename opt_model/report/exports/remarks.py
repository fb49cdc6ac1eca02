"""What an export says about itself in comments."""

from collections.abc import Collection
from dataclasses import asdict

from opt_model import __version__
from opt_model.report.text import target_loss
from opt_model.result import Result
from opt_model.workloads.batch import Solved


def provenance(result: Result) -> str:
    chip = result.chip
    return (
        f"tileproof {__version__} for {chip.name} with {chip.cores} cores. "
        "Times are predictions; this code has not been run on an NPU."
    )


def summary(solved: Solved) -> list[str]:
    """The problem, its time, and what the target costs."""
    result = solved.result
    title, *operands = result.problem.describe()
    best = "the best" if result.status == "optimal" else f"within {result.gap or 0:.1%} of the best"
    limits = [f"that {result.target} can run"] * bool(result.target) + ["with these pins"] * bool(result.pins)
    time = " ".join([f"{result.latency_us:.2f} us, {best}", *limits])
    if loss := target_loss(result):
        time += f"; {loss}"
    return [f"{solved.entry.name}: {title}" if solved.entry.name else title, *operands, time]


def other_fields(result: Result, written: Collection[str] = ()) -> str:
    """The plan's fields that a format has no place for."""
    return " ".join(f"{name}={value}" for name, value in asdict(result.plan).items() if name not in written)
