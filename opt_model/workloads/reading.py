"""One way in for every kind of workload file."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from opt_model.dtypes import INPUT_DTYPES
from opt_model.errors import InputError, one_of
from opt_model.files import StrPath
from opt_model.workloads import profile, shape_list
from opt_model.workloads.architecture import read_config
from opt_model.workloads.decoder import decoder_workload
from opt_model.workloads.table import dtype_name, open_table
from opt_model.workloads.workload import Workload

_EXPECTED = "m, n and k, or head_dim, or the profiler's Type and Input Shapes (a model's config must be named *.json)"


def read_workload(
    path: StrPath,
    *,
    dtype: str | None = None,
    tokens: Sequence[int] | None = None,
    tp: int | None = None,
    context: int | None = None,
    phase: str | None = None,
) -> Workload:
    """A shape list, a profiler export or a Hugging Face config. The options after `dtype` are for a config."""
    dtype = None if dtype is None else one_of("dtype", dtype_name(dtype), INPUT_DTYPES)
    options: dict[str, Any] = {"tokens": tokens, "tp": tp, "context": context, "phase": phase}
    options = {name: value for name, value in options.items() if value is not None}
    if Path(path).suffix.lower() == ".json":
        return decoder_workload(read_config(path), dtype=dtype, **options)
    if options:
        raise InputError(f"{next(iter(options))} is for a Hugging Face config.json, and {path} is not one")
    aliases = shape_list.ALIASES | profile.ALIASES
    with open_table(path, lambda c: shape_list.is_shape_list(c) or profile.is_profile(c), _EXPECTED, aliases) as table:
        if shape_list.is_shape_list(table.header.places):
            workload = shape_list.shape_list(table, dtype or "bf16")
        elif dtype:
            raise InputError("dtype does not apply to a profile, which records its own")
        else:
            workload = profile.profile(table)
    if not workload.entries:
        raise InputError(f"{path} has nothing to tile: {_why_empty(workload)}")
    return workload


def _why_empty(workload: Workload) -> str:
    if workload.skipped:
        row, reason = workload.skipped[0]
        more = len(workload.skipped) - 1
        return f"row {row}: {reason}" + f" (and {more:,} more rows cannot be read)" * bool(more)
    if workload.other_operators:
        return f"it has no matmul or attention, only {', '.join(list(workload.other_operators)[:5])[:200]}"
    return "there are no rows under its header"
