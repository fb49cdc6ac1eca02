"""From solved problems to the text of each format."""

from collections.abc import Iterable, Sequence

from opt_model.errors import InputError, one_of
from opt_model.report.exports import LIBRARY_FORMATS, TABLE_FORMATS, catlass, cpp, header, structs, triton
from opt_model.report.exports.remarks import other_fields, provenance, summary
from opt_model.workloads.batch import Solved

_STRUCTS = {"tcube": structs.tcube, "arch35": structs.arch35}


def export_one(solved: Solved, format: str) -> str:
    result = solved.result
    if format == "header":
        return export_table([solved], format)
    if format == "cpsat":
        return _cpsat(solved)
    if format == "triton":
        remarks = [cpp.comment(line, "#") for line in (provenance(result), *summary(solved))]
        return _text([*remarks, "import triton", "", *triton.shortlist("configs", result.top or [result])])
    code = catlass.snippet(solved) if format == "catlass" else structs.snippet(solved, _STRUCTS[format])
    return _text([cpp.comment(provenance(result)), *code])


def export_table(results: Sequence[Solved], format: str, remarks: Sequence[str] = ()) -> str:
    """A dispatch table. Its opening comment holds `remarks`, and names each problem that has no plan."""
    format = one_of("export format", format, TABLE_FORMATS)
    planned = [solved for solved in results if not _left_out(solved, format)]
    left_out = [f"Left out: {solved.entry.label} {why}." for solved in results if (why := _left_out(solved, format))]
    if not planned:
        raise InputError(" ".join(["there is nothing to export.", *left_out[:1]]))
    if format in LIBRARY_FORMATS and any(solved.result.target != format for solved in planned):
        raise InputError(f"only plans that were solved with target={format!r} can be exported as {format}")
    opening = [provenance(planned[0].result), *remarks, *left_out]
    if format == "triton":
        return _text([*(cpp.comment(line, "#") for line in opening), "import triton", *_shortlists(planned)])
    if format == "header":
        body = header.table(planned)
    else:
        body = catlass.table(planned) if format == "catlass" else structs.table(planned, _STRUCTS[format])
    return _text(cpp.header_file([cpp.comment(line) for line in opening], body))


def _left_out(solved: Solved, format: str) -> str:
    if format in LIBRARY_FORMATS and solved.result.problem.operator == "attention":
        return f"is attention, and {format} is for matmuls"
    return "is infeasible" * (solved.result.plan is None)


def _shortlists(planned: Sequence[Solved]) -> list[str]:
    """Each shape's best configuration, starting with the shape that takes the most time."""
    results = [solved.result for solved in sorted(planned, key=lambda solved: -(solved.total_us or 0))]
    lines = []
    for name, is_attention in (("configs", False), ("attention_configs", True)):
        if some := [result for result in results if (result.problem.operator == "attention") == is_attention]:
            lines += ["", *triton.shortlist(name, some)]
    return lines


def _cpsat(solved: Solved) -> str:
    from opt_model.solver.cpsat import model_text

    result = solved.result
    if result.proof is None or result.proof.best is None:
        raise InputError("the time limit ended the search before the best branch was known; allow more time")
    models = [tree.model for tree in result.proof.trees]
    best = models[result.proof.best.branch]
    remarks = [provenance(result), *summary(solved), f"Plan: {other_fields(result)}"]
    remarks.append(
        f"A CpModelProto of the winning branch, {best.name}. Its objective is {result.cycles} cycles at best."
    )
    remarks.append("A size counts in steps of its alignment, and a label is an index.")
    if others := [model.name for model in models if model is not best]:
        remarks.append(f"The other branches are models of their own, which --fix selects: {', '.join(others)}.")
    return _text(cpp.comment(line, "#") for line in remarks) + model_text(best)


def _text(lines: Iterable[str]) -> str:
    return "".join(f"{line}\n" for line in lines)
