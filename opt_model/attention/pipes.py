"""What each unit of one core takes for some attention work, and how long each ring of buffers holds it.

The first functions are the per-block formulas. They take symbolic chips and sizes, and the derivations read them.
"""

from dataclasses import dataclass

from opt_model.algebra import Rate, Term, ceil_div, maximum, minimum, over, round_up, select, share_of
from opt_model.attention.call import Call
from opt_model.attention.design import Design
from opt_model.attention.work import Blocking, Work
from opt_model.dtypes import Dtype
from opt_model.hardware import Chip
from opt_model.hardware.costs import (
    FRACTAL,
    core_read_cycles,
    fixpipe_cycles,
    mte1_cycles,
    rounded,
    row_waste_bytes,
)

RESULT_BYTES = 4  # both products leave the Cube in fp32
_ACCUMULATE_PASSES = 2  # rescale, then add
_WIDEN_PASSES = 2  # convert, then scale


def product_cycles(scores: Term, head_dim: Term, v_dim: Term, cube_k: Term) -> Term:
    """The Cube's time for Q.K and P.V. A block has `scores` = M * N."""
    fractals = ceil_div(scores, FRACTAL**2)
    return fractals * ceil_div(head_dim, cube_k) + ceil_div(fractals * (FRACTAL * ceil_div(v_dim, FRACTAL)), cube_k)


def operand_bytes(rows: Term, dim: Term, bits: Term) -> Term:
    """Rows of Q, K or V. A block loads N rows of K and N rows of V."""
    return rows * ceil_div(dim * bits, 8)


def result_bytes(scores: Term, rows: Term, v_dim: Term) -> tuple[Term, Term]:
    """What Fixpipe moves for Q.K and for P.V. A block has `scores` = M * N and `rows` = M."""
    return scores * RESULT_BYTES, rows * round_up(v_dim, FRACTAL) * RESULT_BYTES


def drain_cycles(chip: Chip, moved_bytes: Term, drains: Term) -> Term:
    """Fixpipe moving results towards UB: straight there, or on the 910B into L2."""
    if chip.l0c_to_ub_rate == 0:
        return fixpipe_cycles(chip, moved_bytes, drains)
    return over(moved_bytes, chip.l0c_to_ub_rate)


def vector_cycles(chip: Chip, covered_bytes: Term, passes: Rate) -> Term:
    """The Vector cores beside a Cube core share the rows."""
    return share_of(covered_bytes, passes / (chip.vector_rate * chip.vectors_per_core))


def stored_bytes(rows: Term, dim: int, dtype: Dtype) -> Term:
    """Rows with their MX scales."""
    return rows * (operand_bytes(1, dim, dtype.bits) + (dtype.scale_group and -(-dim // dtype.scale_group)))


def kv_bytes(call: Call, keys: Term, keep_k: Term) -> Term:
    k_row, v_row = (stored_bytes(1, dim, call.kv_dtype) for dim in (call.head_dim, call.v_dim))
    return keys * select(keep_k, k_row, k_row + v_row)


@dataclass(frozen=True)
class Pipes:
    """Cycles of one core."""

    units: dict[str, Term]
    holds: dict[str, Term]  # how long a ring's slots are held in all, by the name of its count
    relayed_bytes: Term  # read back from L2, on a chip whose Cube and Vector cores meet only there
    exposed: Term  # what no other work hides
    latency: Term  # of every block from end to end, without the longer of loading and multiplying

    def ring_cycles(self, design: Design) -> Term:
        """A slot serves one block at a time, so a ring passes blocks no faster than its slots come free."""
        return maximum(*(ceil_div(held, getattr(design, count)) for count, held in self.holds.items()))

    def busy_cycles(self, design: Design) -> Term:
        return maximum(*self.units.values(), self.ring_cycles(design)) + self.exposed


def core_pipes(call: Call, chip: Chip, blocking: Blocking, design: Design, work: Work, missed_bytes: Term) -> Pipes:
    """`missed_bytes` of K and V come from HBM."""
    bits, direct = call.dtype.bits, chip.l0c_to_ub_rate != 0
    depth, width = round_up(call.head_dim, call.dtype.k0), round_up(call.v_dim, FRACTAL)

    # A result that is larger than an L0C slot is cut into columns, and each cut loads its left operand again.
    columns = maximum(1, chip.l0c_bytes // (RESULT_BYTES * FRACTAL) // (design.l0c_buffers * blocking.m)) * FRACTAL
    score_tiles, pv_tiles = ceil_div(blocking.n, columns), maximum(design.v_split, ceil_div(width, columns))
    score_drains, pv_drains = work.blocks * score_tiles, work.blocks * pv_tiles
    p_bytes = ceil_div(work.scores * bits, 8)
    left_bytes = operand_bytes(work.block_rows, depth, bits) * score_tiles + p_bytes * pv_tiles
    right_bytes = operand_bytes(work.keys, depth + width, bits)
    halves = ceil_div(left_bytes, chip.l0a_bytes // 2), ceil_div(right_bytes, chip.l0b_bytes // 2)
    instructions = maximum(score_drains + pv_drains, *halves)
    cube = product_cycles(work.scores, call.head_dim, call.v_dim, chip.cube_k(call.dtype.name))
    cube += instructions * rounded(chip.cube_start_cycles)

    score_bytes, pv_bytes = result_bytes(work.scores, work.block_rows, call.v_dim)
    score_drain, pv_drain = drain_cycles(chip, score_bytes, score_drains), drain_cycles(chip, pv_bytes, pv_drains)
    # A row of scores that is shorter than a Vector register takes a whole one.
    softmax = vector_cycles(
        chip, maximum(score_bytes, work.block_rows * rounded(chip.vector_rate)), chip.softmax_passes
    )
    accumulate = vector_cycles(chip, pv_bytes, _ACCUMULATE_PASSES)
    wide_bytes = work.keys * select(design.keep_k, depth, depth + width) * (bits // 8) if call.widened else 0
    widen = vector_cycles(chip, wide_bytes, _WIDEN_PASSES)

    return_rate = (chip.ub_to_l1_rate if direct and chip.ub_to_l1_rate else chip.ub_to_l2_rate) * chip.vectors_per_core
    p_return, wide_return = over(p_bytes, return_rate), over(wide_bytes, return_rate)
    output = over(work.task_rows * output_row_bytes(call, blocking), chip.ub_to_l2_rate * chip.vectors_per_core)
    score_read, pv_read, p_read, wide_read = (
        0 if direct else core_read_cycles(chip, each, 0, 0) for each in (score_bytes, pv_bytes, p_bytes, wide_bytes)
    )

    kv_load, kv_start = _kv_load(call, chip, design, work, missed_bytes)
    q_bytes = stored_bytes(work.task_rows, call.head_dim, call.dtype)
    q_load = core_read_cycles(chip, q_bytes, ceil_div(q_bytes, blocking.split), work.tasks)

    # One scalar unit issues all of a core's work, so nothing overlaps setting up a task or a drain into UB.
    setup = work.tasks * rounded(chip.row_block_cycles)
    setup += (score_drains + pv_drains) * rounded(chip.l0c_to_ub_start_cycles)
    # With one slot, a result cannot leave L0C until Vector has read the one before it, and the Cube backs up.
    lone_drains = (design.score_buffers <= 1) * score_drain + (design.pv_buffers <= 1) * pv_drain if direct else 0
    handover = work.blocks * rounded(chip.handover_cycles)
    delay = kv_start + (widen + wide_return + wide_read + handover if call.widened else 0)
    to_p = score_drain + score_read + softmax + p_return + p_read + 2 * handover
    score_hold = softmax + (score_drain + handover if direct else score_read)
    pv_hold = accumulate + (pv_drain + handover * design.v_split if direct else pv_read)
    return Pipes(
        units={
            "cube": cube,
            "mte2": maximum(kv_load + q_load + p_read + wide_read, score_read + pv_read),
            "mte1": mte1_cycles(chip, left_bytes, right_bytes, 2 * instructions),
            "fixpipe": score_drain + pv_drain,
            "vector": softmax + accumulate + widen,
            "mte3": p_return + wide_return + output,
        },
        holds={
            "kv_buffers": kv_load + delay + cube + design.keep_k * to_p,
            "p_buffers": cube + to_p,
            "l0c_buffers": cube + score_drain + pv_drain,
            "score_buffers": score_hold + design.share_results * pv_hold,
            "pv_buffers": pv_hold,
            "staging_buffers": softmax + p_return,
        },
        relayed_bytes=0 if direct else score_bytes + pv_bytes + p_bytes + wide_bytes,
        exposed=setup + (design.q_buffers <= 1) * q_load + share_of(lone_drains, chip.drain_stall),
        latency=minimum(cube, kv_load) + delay + to_p + pv_drain + pv_read + accumulate,
    )


def partial_row_bytes(call: Call) -> int:
    """A part of a split row block writes its rows in fp32, each with its log-sum-exp."""
    return (call.v_dim + 1) * RESULT_BYTES


def output_row_bytes(call: Call, blocking: Blocking) -> Term:
    return select(blocking.split > 1, partial_row_bytes(call), call.v_dim * call.out_bits // 8)


def _kv_load(call: Call, chip: Chip, design: Design, work: Work, missed_bytes: Term) -> tuple[Term, Term]:
    """MTE2's time, and the start-ups. A load starts while another slot's is moving, so these only hold a slot."""
    rows = [operand_bytes(1, dim, call.kv_dtype.bits) for dim in (call.head_dim, call.v_dim)]
    k_waste, v_waste = (row_waste_bytes(chip, row, 0) for row in rows)
    moved = kv_bytes(call, work.keys, design.keep_k) + work.keys * select(design.keep_k, k_waste, k_waste + v_waste)
    starts = work.loads * (2 - design.keep_k) * rounded(chip.load_start_cycles)
    return core_read_cycles(chip, moved, missed_bytes, 0), starts
