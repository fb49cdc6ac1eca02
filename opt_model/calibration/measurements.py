"""Measured times, from a table of matmul or attention calls or from a profiler's export."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

from opt_model.errors import InputError, one_of, shown
from opt_model.files import StrPath
from opt_model.hardware import Chip
from opt_model.hardware.catalogue import limited, load_chip
from opt_model.hardware.validation import TIMINGS
from opt_model.problem import Problem
from opt_model.workloads import profile, shape_list
from opt_model.workloads.table import Row, Table, open_table
from opt_model.workloads.workload import Device

MAX_ROWS = 20_000
_SHORTEST_US, _LONGEST_US = 1e-6, 1e12
_TILE = ("base_m", "base_n", "base_k", "l1_k")
_SIZES = ("batch", "batch_a", "batch_b", "m", "n", "k", "rows", "heads", "kv_heads", "seq_q", "seq_kv", "head_dim")
_ALIASES = dict.fromkeys(("time_us", "latency_us", "measured_us"), "duration_us")
_ALIASES |= shape_list.ALIASES | profile.ALIASES
_EXPECTED = "dtype, duration_us, and either m, n and k or seq_q, seq_kv and head_dim"


@dataclass(frozen=True, kw_only=True)
class Measurement:
    """One measured call, as its file states it."""

    where: str  # the file and its line
    problem: Problem
    duration_us: float
    soc: str = ""  # empty for the chip that is being fitted
    cores: int | None = None
    pins: tuple[tuple[str, int | str], ...] = ()
    timing: str = "device"
    tuned: bool = True
    series: str = ""  # the `set` column: rows that are reported together

    @property
    def shape(self) -> str:
        """What a held-out row shares with no fitted row. Dtype, chip and tiling are no part of it."""
        return str([getattr(self.problem, name, None) for name in _SIZES])


@dataclass
class Readings:
    usable: list[Measurement] = field(default_factory=list)
    skipped: list[tuple[str, str]] = field(default_factory=list)  # where, and why
    devices: list[Device] = field(default_factory=list)  # what profilers' counters say of the chip


def read_measurements(paths: Iterable[StrPath]) -> Readings:
    """A row that states no problem of ours is skipped. A time that cannot be one refuses the whole file."""
    readings = Readings()
    for path in paths:
        with open_table(
            path, lambda names: _is_table(names) or profile.is_profile(names), _EXPECTED, _ALIASES
        ) as table:
            if _is_table(table.header.places):
                shape_list.check_columns(table)
                for row in table.rows:
                    _add_row(readings, row, f"{path}, row {row.number}")
            else:
                _add_profile(readings, table, path)
    return readings


def chip_of(measurement: Measurement, base: Chip, base_soc: str, cores: int | None) -> Chip:
    """The chip that a row ran on. Another SoC of the family brings its own nominal rates."""
    chip = base
    if measurement.soc and measurement.soc.lower() != base.name.lower():
        soc = shipped_soc(measurement.soc)
        if soc.family != base.family:
            raise InputError(f"it is from the {soc.family} family, and {base.name} is of the {base.family} family")
        chip = base if soc.name == base_soc else soc
    return limited(chip, measurement.cores or cores)


@cache
def shipped_soc(name: str) -> Chip:
    if "." in name:  # a cell is data, and never names a file to open
        raise InputError(f"chip must name a SoC, not {shown(name)}")
    return load_chip(name)


def _is_table(names: Collection[str]) -> bool:
    return any({"dtype", "duration_us", *sizes} <= set(names) for sizes in ("mnk", ("seq_q", "seq_kv", "head_dim")))


def _add_row(readings: Readings, row: Row, where: str) -> None:
    if len(readings.usable) + len(readings.skipped) >= MAX_ROWS:
        raise InputError(f"{where} is past the limit of {MAX_ROWS:,} rows; a few hundred varied shapes are enough")
    duration_us = _duration_us(row, where)
    try:
        if duration_us is None:
            raise InputError("it has no time")
        if not _SHORTEST_US <= duration_us <= _LONGEST_US:
            raise InputError(f"no kernel takes {duration_us:g} us")
        problem = _problem(row)
        readings.usable.append(
            Measurement(
                where=where,
                problem=problem,
                duration_us=duration_us,
                soc=_text(row, "chip"),
                cores=row.whole("cores") if row.has("cores") else None,
                pins=tuple(problem.checked_pins(_pins(row, problem)).items()),
                timing=one_of("timing", _text(row, "timing") or "device", TIMINGS),
                tuned=row.flag("tuned", True),
                series=_text(row, "set"),
            )
        )
    except InputError as error:
        readings.skipped.append((where, str(error)))


def _duration_us(row: Row, where: str) -> float | None:
    try:
        duration_us = row.real("duration_us") if row.has("duration_us") else None
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
    if duration_us is not None and duration_us < 0:
        raise InputError(f"{where}: the time is negative (duration_us is {duration_us:g})")
    return duration_us


def _add_profile(readings: Readings, table: Table, path: StrPath) -> None:
    def checked_rows() -> Iterator[Row]:
        for row in table.rows:
            _duration_us(row, f"{path}, row {row.number}")
            yield row

    workload = profile.profile(Table(table.header, checked_rows()))
    readings.devices += [workload.device] if workload.device else []
    readings.skipped += [(f"{path}, row {skipped.row}", skipped.reason) for skipped in workload.skipped]
    for entry in workload.entries:
        where = f"{path}, row {entry.rows[0]}"
        if entry.measured_us:
            readings.usable.append(Measurement(where=where, problem=entry.problem, duration_us=entry.measured_us))
        else:
            readings.skipped.append((where, "it has no time"))


def _text(row: Row, column: str) -> str:
    return row.text(column) if row.has(column) else ""


def _problem(row: Row) -> Problem:
    """The row as a shape list reads it. Attention was timed with the vendor's kernels."""
    if not row.has("dtype"):
        raise InputError("dtype is empty")
    problem: Any = shape_list.problem_of(row, row.dtype("dtype"))
    if problem.operator != "attention":
        changes: dict[str, Any] = {"warm": ("a", "b")} if row.text("l2").lower() == "warm" else {}
    elif problem.shared_kv or row.text("op").lower().startswith("mla"):
        changes = {"shared_kv": True, "kv_heads": row.whole("kv_heads", 1), "buffer_layout": "vendor-mla"}
    else:
        changes = {"buffer_layout": "vendor-nd"}
    if row.has("buffer_layout"):
        changes.pop("buffer_layout", None)
    measured: Problem = replace(problem, **changes)
    return measured


def _pins(row: Row, problem: Problem) -> dict[str, int | str]:
    """What the row says of the kernel's tiling. A kernel with a stated tile does not split K."""
    if problem.operator == "attention":
        return {name: row.whole(name) for name in problem.tile_fields if row.has(name)}
    pins: dict[str, int | str] = {name: row.whole(name) for name in _TILE if row.has(name)}
    if pins:
        pins["split_k"] = row.whole("split_k", 1)
    if row.text("tail").lower() == "none":
        pins["tail"] = "none"
    return pins
