"""The chip type. Every constant of the latency models is one of its parameters."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from numbers import Real
from typing import Any, NamedTuple

from opt_model.algebra import Expr, Rate
from opt_model.errors import InputError, shown, unknown, whole
from opt_model.hardware.validation import HeldOutError

FAMILIES = ("950", "910B")
_MAX_BUFFER_BYTES = 1 << 26


class Parameter(NamedTuple):
    meaning: str
    least: float
    most: float
    is_whole: bool
    plausible: tuple[float, float] | None  # set for the effective constants
    is_fitted: bool = False  # calibration may move it


def _count(meaning: str, least: int, most: int) -> Any:
    return field(metadata={"parameter": Parameter(meaning, least, most, True, None)})


def _nominal(meaning: str, least: float = 0.01, most: float = 1e5) -> Any:
    return field(metadata={"parameter": Parameter(meaning, least, most, False, None)})


def _effective(meaning: str, plausible: tuple[float, float], least: float = 0, most: float = 1e6) -> Any:
    return field(metadata={"parameter": Parameter(meaning, least, most, False, plausible, is_fitted=True)})


def _held(meaning: str, plausible: tuple[float, float], least: float = 0, most: float = 1e6) -> Any:
    """An effective constant that shapes plans more than times, so that a fit to whole calls would only distort it."""
    return field(metadata={"parameter": Parameter(meaning, least, most, False, plausible)})


@dataclass(frozen=True, kw_only=True)
class Chip:
    """One SoC. Rates are bytes per cycle and core unless they say otherwise.

    A parameter may be a leaf of a symbolic graph, which is how SymPy and calibration see the formulas.
    """

    name: str
    family: str
    errors: tuple[HeldOutError, ...] = field(default=(), compare=False)  # what calibration found
    edited: bool = field(default=False, compare=False)  # a fitted constant has changed since then

    cores: int = _count("Cube cores that a kernel may use", 1, 1024)
    vectors_per_core: int = _count("Vector cores beside each Cube core", 1, 8)
    clock_mhz: float = _nominal("Clock", 1)
    l0a_bytes: int = _count("L0A", 32, _MAX_BUFFER_BYTES)
    l0b_bytes: int = _count("L0B", 32, _MAX_BUFFER_BYTES)
    l0c_bytes: int = _count("L0C", 32, _MAX_BUFFER_BYTES)
    l1_bytes: int = _count("L1", 32, _MAX_BUFFER_BYTES)
    ub_bytes: int = _count("Usable UB of one Vector core", 32, _MAX_BUFFER_BYTES)
    bias_table_bytes: int = _count("Bias table", 0, _MAX_BUFFER_BYTES)
    l2_bytes: int = _count("L2 of the whole chip", 0, 1 << 40)
    line_bytes: int = _count("Unit in which a row is fetched from L2", 1, 4096)
    burst_bytes: int = _count("A shorter row wastes some of HBM's bandwidth", 1, 4096)
    interleave_bytes: int = _count("Addresses this far apart fall on the same channel of HBM", 1, 1 << 30)
    int32_rows: int = _count("An int32 accumulator takes L0C in multiples of this many rows", 16, 64)

    cube_k_fp16: int = _count("K that the Cube covers per cycle in fp16 and bf16", 1, 16)
    cube_k_fp32: int = _count("The same in fp32; 0 if the Cube lacks it", 0, 8)
    cube_k_hf32: int = _count("The same in hf32", 0, 8)
    cube_k_int8: int = _count("The same in int8", 0, 32)
    cube_k_fp8: int = _count("The same in fp8 and mxfp8", 0, 32)
    cube_k_fp4: int = _count("The same in mxfp4", 0, 64)

    ddr_rate: float = _nominal("The platform file's HBM rate")
    ddr_unit_gbps: float = _nominal("GB/s of HBM, for the whole chip, per unit of ddr_rate")
    l2_rate: float = _nominal("Reading from L2")
    l2_write_rate: float = _nominal("Writing to L2")
    l1_to_l0a_rate: float = _nominal("MTE1 into L0A")
    l1_to_l0b_rate: float = _nominal("MTE1 into L0B")
    l0c_to_ub_rate: float = _nominal("Fixpipe into UB; 0 if there is no such path", 0)
    ub_to_l1_rate: float = _nominal("UB into L1; 0 if there is no such path", 0)
    ub_to_l2_rate: float = _nominal("MTE3 out of one Vector core's UB")
    vector_rate: float = _nominal("Bytes that one Vector instruction covers per cycle")
    l0c_to_ub_start_cycles: float = _nominal("Start-up of one Fixpipe drain into UB", 0)
    ring_jitter: float = _nominal("Share of attention's loads and busiest buffer ring that overlap fails to hide", 0, 1)

    launch_us: float = _effective("Device time of an empty kernel", (1, 12))
    core_start_cycles: float = _effective("How much later than the first core the last one starts", (0, 12000))
    hbm_efficiency: float = _effective("Share of HBM's peak that reads reach", (0.5, 1), 0.01, 1)
    l2_efficiency: float = _effective("Share of l2_rate that all cores reach together", (0.4, 1), 0.01, 10)
    l2_usable: float = _effective("Share of L2 that keeps inputs until they are read again", (0.25, 0.9), 0, 1)
    core_l2_gain: float = _effective("A lone core's rate from L2, over l2_rate", (0.6, 2), 0.01, 100)
    core_hbm_rate: float = _effective("A lone core's rate from HBM", (30, 130), 0.01)
    load_start_cycles: float = _effective("Start-up of one load into L1", (100, 700))
    row_overhead_bytes: float = _effective("What each row of a load costs beyond its data", (0, 500))
    unaligned_row_bytes: float = _effective("The extra for a row that starts inside a line", (0, 800))
    same_channel_loss: float = _effective("HBM's extra time when an operand's rows all start on one channel", (0, 1.5))
    short_row_loss: float = _held("What HBM loses for each byte that a row lacks of a burst", (0, 0.6), 0, 1)
    mte1_start_cycles: float = _held("Start-up of one load into L0A or L0B", (10, 60))
    cube_start_cycles: float = _held("Start-up of one Cube instruction", (1, 40))
    fixpipe_efficiency: float = _effective("Share of l2_write_rate that Fixpipe reaches", (0.4, 1.3), 0.01, 10)
    fixpipe_start_cycles: float = _held("Start-up of one Fixpipe drain", (20, 500))
    unaligned_write_bytes: float = _held("What Fixpipe loses on each output row that is not aligned", (0, 2000))
    drain_stall: float = _held("Share of a drain that stalls the Cube when L0C has one buffer", (0.05, 1), 0, 1)
    overlap_loss: float = _held("Share of overlapped loading that still costs time", (0.004, 0.4), 0, 1)
    overlap_limit: float = _held("Share of loading plus computing that overlap always leaves", (0.52, 0.7), 0, 1)
    miss_stall: float = _effective("Share of the time on HBM for which the Cube waits", (0, 1), 0, 1)
    handover_cycles: float = _effective("Passing a buffer between a Cube and a Vector core", (50, 1500))
    barrier_cycles: float = _effective("A barrier over all cores, before a reduction", (500, 12000))
    tail_cycles: float = _held("Changing to another tile for the last wave", (200, 4000))
    attention_setup_cycles: float = _effective("Attention: scalar set-up of a call, beyond the launch", (500, 12000))
    mask_setup_cycles: float = _effective("Attention: what a mask adds to that set-up", (100, 10000))
    row_block_cycles: float = _effective("Attention: scalar set-up of each row block", (20, 1500))
    softmax_passes: float = _effective("Attention: Vector passes over each score", (4, 16), 0.01, 1000)
    kv_hbm_efficiency: float = _effective("Attention: share of HBM's peak that KV reads reach", (0.6, 1), 0.01, 1)

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name.isprintable() or not 0 < len(self.name) <= 200:
            raise InputError(f"a chip's name must be one short line of text, not {shown(self.name)}")
        if self.family not in FAMILIES:
            raise unknown("chip family", self.family, FAMILIES)
        for name, parameter in PARAMETERS.items():
            value = getattr(self, name)
            if not isinstance(value, Expr):
                object.__setattr__(self, name, _checked(name, value, parameter))

    def with_parameters(self, changes: Mapping[str, Any]) -> "Chip":
        for name in changes:
            if name not in PARAMETERS:
                raise unknown("chip parameter", name, PARAMETERS)
        changed = replace(self, **changes)
        if any(PARAMETERS[name].plausible and getattr(changed, name) != getattr(self, name) for name in changes):
            return replace(changed, edited=True)
        return changed

    def cube_k(self, dtype: str) -> int:
        """The K that one 16x16 Cube step covers per cycle."""
        kind = {"bf16": "fp16", "mxfp8": "fp8", "mxfp4": "fp4"}.get(dtype, dtype)
        depth: int = getattr(self, f"cube_k_{kind}", 0)
        if depth == 0:
            raise InputError(f"the Cube of {self.name} cannot multiply {dtype}")
        return depth

    @property
    def hbm_peak_rate(self) -> Rate:
        """Bytes per cycle for the whole chip. HBM does not scale with the number of cores or their clock."""
        return self.ddr_rate * self.ddr_unit_gbps * 1000 / self.clock_mhz

    def microseconds(self, cycles: float) -> float:
        return cycles / self.clock_mhz

    def to_dict(self) -> dict[str, Any]:
        return {"name": self.name, "family": self.family} | {name: getattr(self, name) for name in PARAMETERS}


PARAMETERS: dict[str, Parameter] = {f.name: f.metadata["parameter"] for f in fields(Chip) if f.metadata}


def _checked(name: str, value: Any, parameter: Parameter) -> float:
    if parameter.is_whole:
        return whole(name, value, int(parameter.least), int(parameter.most))
    if isinstance(value, bool) or not isinstance(value, Real):
        raise InputError(f"{name} must be a number, not {shown(value)}")
    if not parameter.least <= value <= parameter.most:  # type: ignore[operator]
        raise InputError(f"{name} must lie between {parameter.least:g} and {parameter.most:g}, not {shown(value)}")
    number = round(float(value), 6)
    return int(number) if number.is_integer() else number
