"""The decisions that every branch makes about one core, and the capacities that bind them."""

from typing import NamedTuple

from opt_model.algebra import Model, Term, ceil_div, implies, maximum, round_up
from opt_model.hardware import Chip
from opt_model.hardware.costs import FRACTAL
from opt_model.matmul.gemm import ACCUMULATOR_BITS, BIAS_BYTES, Gemm

# The prover halves the variables in this order. It reorders the last five by their effect on each problem.
STRUCTURE, TILE, CORES, BUFFERS, TAIL, DRAIN, CHUNK, STEP, BAND = 1e16, 1e12, 1e8, 1e5, 1.0, 1e-2, 1e-6, 1e-9, 1e-13


class Core(NamedTuple):
    """How a core pipelines its work."""

    base_k: Term
    l1_k: Term
    l1_buffers: Term
    l0_buffers: Term
    l0c_buffers: Term
    via_ub: Term  # a flag


def decide_tile(model: Model, gemm: Gemm, chip: Chip) -> tuple[Term, Term]:
    """`base_m` and `base_n`. A pin may exceed the matrix: its buffers are then reserved in full."""
    most_m, most_n = largest_sides(model, gemm, chip)
    return (
        model.decide("base_m", FRACTAL, most_m, step=FRACTAL, weight=TILE, pin_may_exceed=True),
        model.decide("base_n", FRACTAL, most_n, step=FRACTAL, weight=TILE, pin_may_exceed=True),
    )


def largest_sides(model: Model, gemm: Gemm, chip: Chip) -> tuple[int, int]:
    """Where the search for each side ends: at the matrix, or where the other side at its least would not fit."""
    by_l0c = chip.l0c_bytes * 8 // (FRACTAL * ACCUMULATOR_BITS)
    row_bits = gemm.k_step * gemm.cube.bits
    most_m = min(max(gemm.padded[0], int(model.pins.get("tail_m", 0))), by_l0c, chip.l0a_bytes * 8 // row_bits)
    most_n = min(max(gemm.padded[1], int(model.pins.get("tail_n", 0))), by_l0c, chip.l0b_bytes * 8 // row_bits)
    return most_m, most_n


def decide_core(model: Model, gemm: Gemm, chip: Chip, whole_k_in_l1: bool = False) -> Core:
    # A third and a fourth buffer take space and hide nothing more, so only a pin asks for them.
    l1_buffers = model.decide(
        "l1_buffers", 1, 4 if "l1_buffers" in model.pins else 2, weight=BUFFERS, large_first=False
    )
    l0_buffers = model.decide("l0_buffers", 1, 2, weight=BUFFERS)
    l0c_buffers = model.decide("l0c_buffers", 1, 2, weight=DRAIN)
    via_ub = model.choose("output", ("direct", "ub"), weight=DRAIN)
    model.require("ub_path", implies(via_ub, chip.l0c_to_ub_rate > 0), f"{chip.name} has no path from L0C to UB")

    step, padded_k = gemm.k_step, gemm.padded[2]
    fractal_row_bits = FRACTAL * gemm.cube.bits
    least = padded_k if whole_k_in_l1 else step
    most = max(min(padded_k, chip.l1_bytes * 8 // fractal_row_bits), int(model.pins.get("base_k", 0)))
    l1_k = model.decide("l1_k", least, most + -most % step, step=step, weight=CHUNK, pin_may_exceed=True)
    most = min(padded_k, min(chip.l0a_bytes, chip.l0b_bytes) * 8 // fractal_row_bits)
    base_k = model.decide("base_k", step, most, step=step, weight=STEP, large_first=False, pin_may_exceed=True)
    model.require("l1_k_covers_base_k", base_k <= l1_k, "l1_k must be at least base_k")
    return Core(base_k, l1_k, l1_buffers, l0_buffers, l0c_buffers, via_ub)


def require_capacities(
    model: Model,
    gemm: Gemm,
    chip: Chip,
    core: Core,
    tile: tuple[Term, Term],
    *,
    l1_bytes: Term,
    batches_in_l0: Term = 1,
    reduction_bytes: Term = 0,
    reduces_early: Term = 0,
) -> None:
    """`l1_bytes` are the operands' blocks, and `reduction_bytes` what a K split needs of UB.

    The reduction has UB to itself, unless the flag `reduces_early` says that it runs beside full waves.
    """
    m, n = tile
    accumulator_rows = round_up(m, chip.int32_rows) if gemm.cube.name == "int8" else m
    accumulator_bytes = accumulator_rows * n * (ACCUMULATOR_BITS // 8)
    bias_bytes = 2 * n * BIAS_BYTES * gemm.bias
    model.occupy("l0a", core.l0_buffers * batches_in_l0 * gemm.cube_bytes(m, core.base_k), chip.l0a_bytes)
    model.occupy("l0b", core.l0_buffers * batches_in_l0 * gemm.cube_bytes(n, core.base_k), chip.l0b_bytes)
    model.occupy("l0c", core.l0c_buffers * batches_in_l0 * accumulator_bytes, chip.l0c_bytes)
    model.occupy("l1", l1_bytes + bias_bytes, chip.l1_bytes)
    model.fits("bias_table_capacity", "the bias table", bias_bytes, chip.bias_table_bytes)

    # The Vector cores share each block by rows.
    staged_bytes = core.via_ub * batches_in_l0 * ceil_div(m, chip.vectors_per_core) * n * (gemm.out_bits // 8)
    if gemm.b.widened:  # two base blocks, each before and after its conversion
        columns = ceil_div(n, chip.vectors_per_core)
        narrow_bytes = gemm.b.stored_bytes(columns, core.base_k) + gemm.straddled_scale_bytes(gemm.b, columns)
        staged_bytes += 2 * (narrow_bytes + gemm.cube_bytes(columns, core.base_k))
    model.occupy("ub", maximum(staged_bytes + reduces_early * reduction_bytes, reduction_bytes), chip.ub_bytes)
