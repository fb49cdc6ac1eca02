"""A CSV of shapes, under the constructors' field names or the vendor's."""

import re
from collections.abc import Collection, Iterator
from difflib import get_close_matches
from itertools import pairwise
from typing import Any

from opt_model.attention.problem import Attention
from opt_model.errors import InputError, one_of, shown
from opt_model.matmul.problem import Grouped, Matmul
from opt_model.problem import Problem
from opt_model.workloads.table import Row, Table
from opt_model.workloads.workload import Entry, Skipped, Workload, merged

_SPELLINGS = {
    "name": "names 名称",
    "count": "counts calls 次数",
    "batch": "b batch_size",
    "batch_a": "",
    "batch_b": "",
    "m": "",
    "n": "",
    "k": "",
    "dtype": "a_dtype dtype_a q_dtype in_dtype input_dtype data_type",
    "out_dtype": "c_dtype dtype_c dtype_out output_dtype",
    "b_dtype": "dtype_b weight_dtype",
    "hf32": "",
    "trans_a": "transa transpose_a transpose_x1 adj_x1",
    "trans_b": "transb transpose_b transpose_x2 adj_x2",
    "bias": "has_bias",
    "group_size": "",
    "b_format": "format_b",
    "warm": "",
    "rows": "",
    "experts": "",
    "tokens": "",
    "head_dim": "d_qk headdim",
    "v_dim": "d_v",
    "heads": "heads_q q_heads num_heads",
    "kv_heads": "heads_kv num_kv_heads",
    "seq_q": "seqlen_q",
    "seq_kv": "seq_k seqlen_k seqlen_kv",
    "seq": "seq_len seqlen",
    "seq_q_list": "",
    "seq_kv_list": "",
    "causal": "is_causal",
    "mask": "",
    "window": "",
    "win_left": "window_left",
    "win_right": "window_right",
    "shared_kv": "",
    "kv_dtype": "",
    "page_size": "",
    "buffer_layout": "",
    "layout": "",  # the order of a tensor's axes, which does not change the problem
    "layout_kv": "",
    "operator": "",
}
_TOTALS = ("total", "totals", "grand total", "sum", "合计", "总计")
ALIASES = {alias: name for name, aliases in _SPELLINGS.items() for alias in aliases.split()}


def is_shape_list(columns: Collection[str]) -> bool:
    has_rows = any(name in columns for name in ("m", "rows", "experts"))
    return "head_dim" in columns or (has_rows and "n" in columns and "k" in columns)


def shape_list(table: Table, dtype: str = "bf16") -> Workload:
    """The workload in an open table. `dtype` is for the rows that give none."""
    ignored = check_columns(table)
    skipped: list[Skipped] = []

    def entries() -> Iterator[Entry]:
        for row in table.rows:
            try:
                if row.text("name").lower() in _TOTALS:
                    raise InputError("it looks like a row of totals; rename it if it is a shape")
                problem = problem_of(row, dtype)
                names = (row.text("name"),) if row.text("name") else ()
                unpaged = _is_paged(row) and not row.has("page_size")
                assumed = ("the KV cache is paged but has no page_size, so paging costs nothing",) * unpaged
                yield Entry(problem, row.whole("count", 1), names, (row.number,), assumed)
            except InputError as error:
                skipped.append(Skipped(row.number, str(error)))

    distinct = merged(entries())
    notes = (f"Columns not used: {', '.join(ignored)}.",) * bool(ignored)
    return Workload(distinct, "shapes", tuple(skipped), notes=notes)


def problem_of(row: Row, default_dtype: str) -> Problem:
    is_attention = row.has("head_dim") or "k" not in row.header.places
    return _attention(row, default_dtype) if is_attention else _matmul(row, default_dtype)


def check_columns(table: Table) -> list[str]:
    """The columns that we do not use. One that looks like a slip for ours is refused, since it would change answers."""
    places = table.header.places
    if twice := [name for name in _SPELLINGS if places.get(name) == -1]:
        raise InputError(f"two columns give {twice[0]}")
    ignored = [name for name in places if name not in _SPELLINGS]
    for title in ignored:
        absent = [name for name in _SPELLINGS if name not in places and abs(len(name) - len(title)) <= 1]
        if len(title) > 3 and (near := get_close_matches(title, absent, n=1, cutoff=0.8)):
            raise InputError(f"unknown column {title!r}; did you mean {near[0]!r}? If not, rename or remove it")
    return ignored


def _matmul(row: Row, default_dtype: str) -> Problem:
    dtype = row.dtype("dtype", default_dtype)
    storage: dict[str, Any] = {
        "dtype": "hf32" if dtype == "fp32" and row.flag("hf32") else dtype,
        "out_dtype": row.dtype("out_dtype"),
        "b_dtype": row.dtype("b_dtype"),
        "group_size": row.whole("group_size", 0, least=0) or None,
        "b_format": re.sub("^(fractal|format)_", "", row.text("b_format").lower()) if row.has("b_format") else "nd",
        "warm": re.findall(r"\w+", row.text("warm")) if row.has("warm") else (),
    } | {name: row.flag(name) for name in ("trans_a", "trans_b", "bias")}
    if row.has("rows"):
        return Grouped(row.whole("n"), row.whole("k"), _numbers(row, "rows"), **storage)
    if row.has("experts"):
        tokens = row.whole("tokens" if row.has("tokens") else "m")
        return Grouped.even(row.whole("n"), row.whole("k"), row.whole("experts"), tokens, **storage)
    batch = row.whole("batch", 1)
    batch_a, batch_b = row.whole("batch_a", batch), row.whole("batch_b", batch)
    if row.has("batch") and batch != max(batch_a, batch_b):
        raise InputError(f"batch is {batch}, but batch_a and batch_b are {batch_a} and {batch_b}")
    return Matmul(row.whole("m"), row.whole("n"), row.whole("k"), batch_a=batch_a, batch_b=batch_b, **storage)


def _attention(row: Row, default_dtype: str) -> Problem:
    given: dict[str, Any] = {"head_dim": row.whole("head_dim"), "dtype": row.dtype("dtype", default_dtype)}
    given |= {name: row.whole(name) for name in ("v_dim", "batch", "heads", "kv_heads") if row.has(name)}
    given |= {name: lengths for name in ("seq_q", "seq_kv") if (lengths := _lengths(row, name)) is not None}
    if row.has("kv_dtype"):
        given["kv_dtype"] = row.dtype("kv_dtype")
    if row.has("buffer_layout"):
        given["buffer_layout"] = row.text("buffer_layout")
    if row.has("page_size"):
        given["page_size"] = "auto" if row.text("page_size").lower() == "auto" else row.whole("page_size")
    mask = one_of("mask", row.text("mask"), ("none", "causal", "window")) if row.text("mask") else None
    if mask == "window" or any(row.has(name) for name in ("window", "win_left", "win_right")):
        sides = ("win_left", "win_right")
        given["window"] = _numbers(row, "window") if row.has("window") else [row.whole(s, least=-1) for s in sides]
    causal = row.flag("causal", mask == "causal")
    if mask in ("none", "causal") and causal != (mask == "causal"):
        raise InputError(f"mask is {mask}, but causal is {row.text('causal')}")
    if mask == "none" and set(given.get("window", ())) - {-1}:
        raise InputError("mask is none, but a window is given")
    return Attention(**given, causal=causal, shared_kv=row.flag("shared_kv"))


def _is_paged(row: Row) -> bool:
    return row.text("layout_kv").upper().startswith("PA_")


def _lengths(row: Row, column: str) -> int | list[int] | None:
    """One length for the whole batch, or one for each sequence."""
    if row.has(listed := f"{column}_list"):
        ends = _numbers(row, listed)
        if _is_paged(row):
            return ends
        if ends != sorted(ends):
            raise InputError(f"{listed} must be cumulative; put each sequence's own length in {column}")
        return [end - start for start, end in pairwise([0, *ends]) if (start, end) != (0, 0)]
    if not row.has(column):
        return row.whole("seq") if row.has("seq") else None
    text = row.text(column)
    if re.fullmatch(r"[1-9]\d{0,2}([, ][1-9]\d\d)+", text):  # 128,256 is two lengths, or one with its thousands marked
        if not row.has("batch"):
            raise InputError(f"{column} is {text}, which has two readings; write a list as [{text}]")
        is_list = row.whole("batch") == len(_numbers(row, column))
    else:
        is_list = bool(re.search(r"\d[\s,;|]+[1-9]|\[", text))
    return _numbers(row, column) if is_list else row.whole(column)


def _numbers(row: Row, column: str) -> list[int]:
    items = re.split(r"[\s,;|]+", row.text(column).strip("[]() ,"))
    if not all(re.fullmatch(r"-?\d{1,18}(\.0*)?", item) for item in items):
        raise InputError(f"{column} must be a list of whole numbers, not {shown(row.text(column))}")
    return [int(item.partition(".")[0]) for item in items]
