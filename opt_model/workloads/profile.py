"""The Ascend profiler's kernel_details.csv and op_summary*.csv."""

from array import array
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from statistics import fmean, median

from opt_model.errors import InputError
from opt_model.problem import Problem
from opt_model.workloads.calls import READERS, Call, tensors
from opt_model.workloads.table import Row, Table
from opt_model.workloads.workload import Device, Entry, Skipped, Workload, check_size

ALIASES = {
    "op_name": "name",
    "op_type": "type",
    "task_duration_us": "duration_us",
    "block_num": "block_dim",
    "total_cycles": "aic_total_cycles",
}
_CELLS = tuple(f"{side}_{what}" for side in ("input", "output") for what in ("shapes", "data_types", "formats"))
_MAX_CALL_US = 1e12
_NO_SHAPES = (
    "this profile was recorded without shapes. Record it again with torch_npu.profiler.profile(record_shapes=True, "
    "experimental_config=torch_npu.profiler._ExperimentalConfig(profiler_level=ProfilerLevel.Level1)), "
    "or with msprof --task-time=l1"
)


@dataclass
class _Calls:
    """The calls of one problem so far."""

    row: int
    count: int = 0
    durations_us: "array[float]" = field(default_factory=lambda: array("d"))
    names: dict[str, None] = field(default_factory=dict)
    assumed: dict[str, None] = field(default_factory=dict)

    def entry(self, problem: Problem) -> Entry:
        timed = self.durations_us
        typical, total = (median(timed), fmean(timed) * self.count) if timed else (None, None)
        return Entry(problem, self.count, tuple(self.names), (self.row,), tuple(self.assumed), typical, total)


def is_profile(columns: Collection[str]) -> bool:
    names = {ALIASES.get(column, column) for column in columns}
    return "type" in names and ("input_shapes" in names or {"name", "duration_us"} <= names) and "k" not in names


def profile(table: Table) -> Workload:
    """The workload in an open table. Each distinct call is decoded once, and only its durations are kept."""
    if "input_shapes" not in table.header.places:
        raise InputError(_NO_SHAPES)
    calls: dict[Problem, _Calls] = {}
    decoded: dict[tuple[str, ...], _Calls | str] = {}
    others: Counter[str] = Counter()
    devices: Counter[Device | None] = Counter()
    skipped: list[Skipped] = []
    has_shapes = False
    for row in table.rows:
        try:
            kind = row.text("type")
            has_shapes = has_shapes or row.has("input_shapes")
            if kind.lower() not in READERS:
                others[kind or "N/A"] += 1
                continue
            signature = (kind, *map(row.text, _CELLS), row.text("hf32_eligible"))
            if signature not in decoded:
                decoded[signature] = _decode(row, calls)
                devices[_device(row)] += 1
            if isinstance(found := decoded[signature], str):
                skipped.append(Skipped(row.number, found))
                continue
            if row.has("duration_us"):
                found.durations_us.append(_duration_us(row))
            found.count += 1
        except InputError as error:
            skipped.append(Skipped(row.number, str(error)))
        check_size(len(calls))
    if not has_shapes and (others or skipped):
        raise InputError(f"{_NO_SHAPES}. A kernel that you launch yourself never has shapes: write a shape list for it")
    entries = tuple(found.entry(problem) for problem, found in calls.items() if found.count)
    device = next((device for device, _ in devices.most_common() if device), None)
    return Workload(entries, "profile", tuple(skipped), dict(others.most_common()), device=device)


def _decode(row: Row, calls: dict[Problem, _Calls]) -> _Calls | str:
    """The tally that this call belongs to, or the reason why it cannot be read."""
    try:
        if not (row.has("input_shapes") and row.has("output_shapes")):
            raise InputError("its shapes are not recorded")
        cells = [row.text(column) for column in _CELLS]
        call = Call(tensors(*cells[:3]), tensors(*cells[3:]), row.text("hf32_eligible").upper() == "YES")
        problem, assumed = READERS[row.text("type").lower()](call)
        found = calls.setdefault(problem, _Calls(row.number))
    except InputError as error:
        return f"{row.text('type')}: {error}"
    found.names[row.text("type")] = None
    found.assumed.update(dict.fromkeys(assumed))
    return found


def _duration_us(row: Row) -> float:
    duration_us = row.real("duration_us")
    if not 0 <= duration_us <= _MAX_CALL_US:
        raise InputError(f"a duration of {duration_us:g} us is not possible")
    return duration_us


def _device(row: Row) -> Device | None:
    """The profiler sums cycles over the cores used, and divides the Cube's utilisation by all the chip's cores."""
    with suppress(InputError, ArithmeticError, ValueError):
        used, busy_us = row.whole("block_dim"), row.real("aicore_time_us")
        cores = round(used * busy_us / row.real("duration_us") * 100 / row.real("cube_utilization"))
        if used <= cores:
            return Device(cores, round(row.real("aic_total_cycles") / busy_us / used / 10) * 10)
    return None
