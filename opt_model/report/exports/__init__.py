"""Plans as code to paste into a kernel. Importing this package loads nothing heavy."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from opt_model.errors import InputError, one_of

if TYPE_CHECKING:
    from opt_model.hardware import Chip
    from opt_model.problem import Problem
    from opt_model.result import Result

LIBRARY_FORMATS = ("catlass", "tcube", "arch35")  # each is also the target that it implies
TABLE_FORMATS = (*LIBRARY_FORMATS, "header", "triton")  # these can hold a whole workload
FORMATS = (*TABLE_FORMATS, "cpsat")
DEFAULT_SHORTLIST = 8


def implied_target(format: str, target: str | None = None) -> str | None:
    """The target to solve under, given the one that was asked for."""
    if (format := one_of("export format", format, FORMATS)) not in LIBRARY_FORMATS:
        return target
    if target is not None and target.lower() != format:
        raise InputError(f"--export {format} implies --target {format}, so the target cannot be {target}")
    return format


def export_result(
    problem: "Problem",
    chip: "Chip",
    format: str,
    *,
    fix: Mapping[str, object] | None = None,
    top: int | None = None,
    time_limit: float | None = None,
    target: str | None = None,
) -> tuple["Result", str]:
    """The best plan that the format can run, and its code. Without a plan, the code is empty."""
    from opt_model.report.exports.writing import export_one
    from opt_model.solving import solve, with_unrestricted
    from opt_model.workloads.batch import Solved
    from opt_model.workloads.workload import Entry

    format, target = one_of("export format", format, FORMATS), implied_target(format, target)
    if format in LIBRARY_FORMATS and problem.operator == "attention":
        raise InputError(f"{format} is for matmuls; attention exports as header, triton, cpsat or layout")
    top = DEFAULT_SHORTLIST if format == "triton" and top is None else top
    result = solve(problem, chip, fix=fix, top=top, time_limit=time_limit, target=target)
    if result.plan is None:
        return result, ""
    result = with_unrestricted(result, time_limit)
    return result, export_one(Solved(Entry(problem), result), format)
