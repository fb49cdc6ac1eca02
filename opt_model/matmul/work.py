"""What one core's pipelines take for one tile."""

from typing import NamedTuple

from opt_model.algebra import Term, ceil_div, maximum, minimum, over, round_up, share_of
from opt_model.hardware import Chip, costs
from opt_model.hardware.costs import FRACTAL, rounded
from opt_model.matmul.core import Core
from opt_model.matmul.gemm import BIAS_BYTES, Gemm, Operand


class Load(NamedTuple):
    """Reads from global memory."""

    port_bytes: Term  # data, and each row's waste
    instructions: Term
    vector_cycles: Term = 0  # for widening

    def plus(self, other: "Load") -> "Load":
        return Load(*(mine + theirs for mine, theirs in zip(self, other, strict=True)))

    def times(self, count: Term) -> "Load":
        return Load(*(count * each for each in self))


class Work(NamedTuple):
    """Cycles of each pipeline."""

    cube: Term
    mte1: Term
    mte2: Term
    vector: Term
    fixpipe: Term

    def repeated(self, count: Term, last: "Work") -> "Work":
        """`count` times this work, and then `last`."""
        pairs = zip(self, last, strict=True)
        return Work(*((count + 1) * each if each == final else count * each + final for each, final in pairs))


def pieces_of(total: Term, outer: Term, inner: Term) -> Term:
    """How many pieces there are when `total` is cut into parts of `outer`, and each part into pieces of `inner`."""
    parts = ceil_div(total, outer)
    rest = maximum(1, total - (parts - 1) * outer)
    exact = (parts - 1) * ceil_div(outer, inner) + ceil_div(rest, inner)
    return maximum(exact, ceil_div(total, inner))  # the second changes no value; it tightens the proof's bounds


def operand_load(chip: Chip, gemm: Gemm, operand: Operand, extent: Term, k: Term, chunk_k: Term) -> Load:
    """A block of one operand on its way to L1, in loads of `chunk_k`."""
    loads = ceil_div(k, chunk_k)
    if operand.nz:  # whole fractals follow one another, so there are no short rows
        waste: Term = 0
    else:
        whole_extent = gemm.m if operand is gemm.a else gemm.n
        rows, row, pitch = (
            (extent * loads, minimum(chunk_k, k), gemm.k) if operand.k_contiguous else (k, extent, whole_extent)
        )
        waste = rows * costs.row_waste_bytes(chip, ceil_div(row * operand.bits, 8), -(-pitch * operand.bits // 8))
    port_bytes = operand.stored_bytes(extent, k) + waste
    if not operand.widened:
        return Load(port_bytes, loads)
    wide_bytes = gemm.cube_bytes(extent, k)
    passes = 2 + (operand.bits < 8)  # convert and scale; 4-bit weights are unpacked first
    converting = over(passes * wide_bytes, chip.vector_rate * chip.vectors_per_core)
    if widens_through_l2(chip):
        handing_back = over(wide_bytes, chip.ub_to_l2_rate * chip.vectors_per_core)
        port_bytes += wide_bytes
    else:
        handing_back = over(wide_bytes, chip.ub_to_l1_rate)
    return Load(port_bytes, loads, maximum(converting, handing_back) + loads * rounded(chip.handover_cycles))


def short_row_bytes(chip: Chip, gemm: Gemm, operand: Operand, chunk_k: Term, side: Term, parts: Term) -> Term:
    """What HBM loses on one cold pass over an operand, whose extent is cut into `parts` of `side`."""
    if operand.nz or operand.warm:
        return 0
    extent, copies = (sum(gemm.rows), 1) if operand is gemm.a else (gemm.n, len(gemm.rows))
    rows, row, pitch = (
        (extent * ceil_div(gemm.k, chunk_k), chunk_k, gemm.k)
        if operand.k_contiguous
        else (gemm.k * parts, side, extent)
    )
    lacking = maximum(0, min(chip.burst_bytes * 8 // operand.bits, pitch) - row)
    return share_of(rows * lacking * (copies * operand.batch), chip.short_row_loss * operand.bits / 8)


def widens_through_l2(chip: Chip) -> bool:
    return chip.ub_to_l1_rate == 0


def bias_load(gemm: Gemm, columns: Term) -> Load:
    return Load(columns * BIAS_BYTES * gemm.bias, int(gemm.bias))


def write_cycles(chip: Chip, gemm: Gemm, core: Core, rows: Term, columns: Term, drains: Term = 1) -> Term:
    """Results on their way out of L0C. UB costs a handover, and spares Fixpipe the rows that start inside a line."""
    row_bytes, pitch_bytes = columns * (gemm.out_bits // 8), gemm.n * gemm.out_bits // 8
    unaligned = pitch_bytes > 2 * chip.line_bytes and pitch_bytes % chip.line_bytes != 0
    lost_bytes = unaligned * (1 - core.via_ub) * minimum(row_bytes, rounded(chip.unaligned_write_bytes))
    written_bytes = rows * (round_up(row_bytes, chip.line_bytes) + lost_bytes)
    return costs.fixpipe_cycles(chip, written_bytes, drains) + core.via_ub * drains * rounded(chip.handover_cycles)


def multiply_cycles(chip: Chip, gemm: Gemm, rows: Term, columns: Term, k: Term, steps: Term) -> tuple[Term, Term]:
    """The Cube's and MTE1's cycles for a tile whose K takes `steps` instructions."""
    cube = costs.cube_cycles(rows, columns, k, chip.cube_k(gemm.cube.name)) + steps * rounded(chip.cube_start_cycles)
    a_bytes, b_bytes = (gemm.cube_bytes(round_up(side, FRACTAL), gemm.padded_k(k)) for side in (rows, columns))
    return cube, costs.mte1_cycles(chip, a_bytes, b_bytes, 2 * steps)
