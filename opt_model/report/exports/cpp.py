"""What the C++ exports share: literals, comments, and the look-up from a shape to its row of a table."""

from collections.abc import Iterable, Sequence
from hashlib import sha256
from typing import Any

from opt_model.dtypes import INPUT_DTYPES
from opt_model.matmul.problem import Grouped, Matmul
from opt_model.problem import Problem
from opt_model.report.lines import printable
from opt_model.workloads.batch import Solved

Value = bool | int | str

_OUTPUTS = {dtype: Matmul(1, 1, 1, dtype=dtype).out_dtype for dtype in INPUT_DTYPES}
# A shape's field that is left empty or zero follows from another, as in the Python constructors.
_FOLLOWS = {
    "b_dtype": "dtype",
    "kv_dtype": "dtype",
    "v_dim": "head_dim",
    "kv_heads": "heads",
    "out_dtype": "".join(f'dtype == "{name}" ? "{out}" : ' for name, out in _OUTPUTS.items() if out != "bf16")
    + '"bf16"',
}
_DEFAULTS: dict[str, Value] = {"batch_a": 1, "batch_b": 1, "batch": 1, "heads": 1, "dtype": "bf16", "b_format": "nd"}
_DEFAULTS |= {"window_left": -1, "window_right": -1}
_LEADING = ("m", "n", "k", "batch_a", "batch_b", "dtype", "trans_a", "trans_b", "bias")


def literal(value: Value) -> str:
    if not isinstance(value, str):
        return str(value).lower()
    # Octal escapes have a fixed length, so they cannot swallow what follows. `?` could start a trigraph.
    safe = (chr(byte) if 32 <= byte < 127 and chr(byte) not in '"\\?' else f"\\{byte:03o}" for byte in value.encode())
    return f'"{"".join(safe)}"'


def type_of(value: Value) -> str:
    return {bool: "bool", int: "std::int64_t", str: "std::string_view"}[type(value)]


def comment(text: str, mark: str = "//") -> str:
    """One line that stays a comment whatever `text` holds, even inside a block comment."""
    line = printable(text).rstrip()
    line = line.replace("*/", "* /").replace("/*", "/ *").replace("??", "? ?").replace("??", "? ?")
    return f"{mark} {line}{'.' * line.endswith(chr(92))}".rstrip()  # a final backslash would join the next line


def indented(lines: Iterable[str]) -> list[str]:
    return [f"    {line}" if line else "" for line in lines]


def shape_key(problem: Problem) -> dict[str, Value]:
    """Everything that tells this problem from another, as scalars."""
    fields = problem.to_dict()
    if problem.operator == "attention":
        return _attention_key(fields)
    fields |= {"group_size": fields["group_size"] or 0, "warm": ",".join(fields["warm"]), "experts": 0}
    rows = fields.pop("rows", [])
    if rows:
        even = list(Grouped.even(16, 16, len(rows), sum(rows)).rows) == rows
        fields |= {"m": sum(rows), "batch_a": 1, "batch_b": 1, "experts": len(rows)}
        rows = [] if even else rows
    return {name: fields[name] for name in _LEADING} | fields | {"uneven_rows": _listed(rows)}


def _attention_key(fields: dict[str, Any]) -> dict[str, Value]:
    left, right = fields.pop("window") or (-1, -1)
    fields |= {"window_left": left, "window_right": right, "page_size": fields["page_size"] or 0}
    fields["page_size"] = -1 if fields["page_size"] == "auto" else fields["page_size"]
    for name in ("seq_q", "seq_kv"):
        lengths = fields[name] if isinstance(fields[name], list) else []
        fields |= {name: max(lengths, default=fields[name]), f"ragged_{name}": _listed(lengths)}
    return fields


def _listed(numbers: Sequence[int]) -> str:
    return ",".join(map(str, numbers))


def in_key_order(results: Iterable[Solved]) -> list[Solved]:
    """The order that `look_up` needs. Python and C++ compare these tuples alike."""
    return sorted(results, key=lambda solved: tuple(shape_key(solved.result.problem).values()))


def look_up(kind: str, results: Sequence[Solved]) -> list[str]:
    """`<Kind>Shape`, the table of shapes, and `<kind>_index`, a binary search in it."""
    keys = [shape_key(solved.result.problem) for solved in results]
    shape, table = f"{kind.title()}Shape", f"{kind}_shapes"
    defaults = _DEFAULTS | {"buffer_layout": "auto"}
    members = [
        f"{type_of(value)} {name} = {literal(defaults.get(name, type(value)()))};" for name, value in keys[0].items()
    ]
    parts = [
        f"{name} != {literal(type(value)())} ? {name} : {_FOLLOWS[name]}" if name in _FOLLOWS else name
        for name, value in keys[0].items()
    ]
    return [
        f"// Left empty or 0, {' and '.join(name for name in keys[0] if name in _FOLLOWS)} follow from the rest.",
        f"struct {shape} {{",
        *indented(members),
        "",
        "    constexpr auto key() const {",
        "        return std::make_tuple(",
        *(f"            {part}{',' if i < len(parts) else ');'}" for i, part in enumerate(parts, 1)),
        "    }",
        "};",
        "",
        f"inline constexpr {shape} {table}[] = {{",
        *(f"    {{{', '.join(map(literal, key.values()))}}},  // {i}" for i, key in enumerate(keys)),
        "};",
        "",
        f"// The shape's place in {table}, or -1 if it was not in the workload.",
        f"constexpr int {kind}_index(const {shape}& shape) {{",
        f"    int low = 0, high = {len(keys)};",
        "    while (low < high) {",
        "        const int middle = (low + high) / 2;",
        f"        if ({table}[middle].key() == shape.key()) return middle;",
        f"        if ({table}[middle].key() < shape.key()) low = middle + 1; else high = middle;",
        "    }",
        "    return -1;",
        "}",
    ]


def header_file(preamble: Sequence[str], body: Sequence[str]) -> list[str]:
    includes = [f"#include <{name}>" for name in ("cstdint", "string_view", "tuple")]
    # A guard, since `#pragma once` is an error under -Werror when the header is compiled on its own.
    guard = f"TILEPROOF_{sha256(''.join(body).encode()).hexdigest()[:8].upper()}_H"
    opening = [f"#ifndef {guard}", f"#define {guard}", "", *includes, "", "namespace tileproof {", ""]
    return [*preamble, *opening, *body, "", "}  // namespace tileproof", "", "#endif"]
