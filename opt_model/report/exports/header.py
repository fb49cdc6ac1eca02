"""`header`: self-contained C++17 with every field of each plan, and a look-up by shape."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from opt_model.report.exports import cpp
from opt_model.report.exports.remarks import summary
from opt_model.workloads.batch import Solved


def table(results: Sequence[Solved]) -> list[str]:
    attention = [solved for solved in results if solved.result.problem.operator == "attention"]
    matmuls = [solved for solved in results if solved.result.problem.operator != "attention"]
    parts = [_plans(kind, some) for kind, some in (("matmul", matmuls), ("attention", attention)) if some]
    return [line for part in parts for line in ("", *part)][1:]


def _plans(kind: str, results: Sequence[Solved]) -> list[str]:
    results = cpp.in_key_order(results)
    records: list[dict[str, Any]] = [
        asdict(solved.result.plan) | {"cycles": solved.result.cycles, "name": solved.entry.name} for solved in results
    ]
    rows = []
    for solved, record in zip(results, records, strict=True):
        rows += [*map(cpp.comment, summary(solved)), f"{{{', '.join(map(cpp.literal, record.values()))}}},"]
    plan = f"{kind.title()}Plan"
    return [
        *cpp.look_up(kind, results),
        "",
        f"struct {plan} {{",
        *cpp.indented(f"{cpp.type_of(value)} {name};" for name, value in records[0].items()),
        "};",
        "",
        f"inline constexpr {plan} {kind}_plans[] = {{",
        *cpp.indented(rows),
        "};",
        "",
        "// The shape's plan, or nullptr if it was not in the workload.",
        f"constexpr const {plan}* find_{kind}(const {kind.title()}Shape& shape) {{",
        f"    const int index = {kind}_index(shape);",
        f"    return index < 0 ? nullptr : &{kind}_plans[index];",
        "}",
    ]
