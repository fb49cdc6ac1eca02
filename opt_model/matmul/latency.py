"""From each pipeline's work to the time of the call: the slowest pipeline, plus what cannot overlap."""

from typing import NamedTuple

from opt_model.algebra import Model, Term, maximum, minimum, over, select, share_of
from opt_model.hardware import Chip, costs
from opt_model.matmul.core import Core
from opt_model.matmul.gemm import Gemm
from opt_model.matmul.work import Work, multiply_cycles


class Ramps(NamedTuple):
    """The cycles during which a pipeline has no partner, at the start and the end of a core's work."""

    first_load: Term
    step: Term  # the first load into L0, or the last Cube instruction
    last_chunk: Term  # multiplying what the last load brought
    first_tile: Term  # multiplying until there is something to drain
    last_drain: Term


class Shared(NamedTuple):
    """The cycles that all cores' traffic takes on the bandwidth that they share."""

    cycles: Term
    on_hbm: Term  # the part of it that waits for HBM


def tile_ramps(
    chip: Chip, gemm: Gemm, core: Core, tile: tuple[Term, Term], k: Term, first_bytes: Term, last_drain: Term
) -> Ramps:
    """The ramps of a core whose first loads bring `first_bytes`, and whose Cube works on `tile` over `k`."""
    cube_k = chip.cube_k(gemm.cube.name)
    cold_bytes = 0 if gemm.warm_bytes == gemm.input_bytes else first_bytes
    return Ramps(
        first_load=costs.core_read_cycles(chip, first_bytes, cold_bytes, 2),
        step=minimum(*multiply_cycles(chip, gemm, *tile, minimum(core.base_k, k), 1)),
        last_chunk=maximum(*multiply_cycles(chip, gemm, *tile, minimum(core.l1_k, k), 1)),
        first_tile=costs.cube_cycles(*tile, k, cube_k),
        last_drain=last_drain,
    )


def first_read_misses(chip: Chip, gemm: Gemm) -> Term:
    """The bytes that come from HBM even if nothing is read twice. Warm operands hit as far as they fit in L2."""
    return gemm.input_bytes - minimum(gemm.warm_bytes, costs.usable_l2_bytes(chip))


def shared_cycles(
    model: Model, chip: Chip, gemm: Gemm, read_bytes: Term, missed_bytes: Term, waste_bytes: Term
) -> Shared:
    """Results that L2 cannot keep go on to HBM during the call. Short rows waste `waste_bytes` of its bandwidth."""
    excess_bytes = gemm.input_bytes + gemm.out_bytes - costs.usable_l2_bytes(chip)
    evicted_bytes = minimum(gemm.out_bytes, maximum(0, excess_bytes))
    model.counts |= {"read_bytes": read_bytes, "hbm_read_bytes": missed_bytes, "written_bytes": gemm.out_bytes}
    hbm_rate = chip.hbm_peak_rate * chip.hbm_efficiency
    conflict_bytes = share_of(missed_bytes, chip.same_channel_loss * _share_on_one_channel(chip, gemm))
    lost_bytes = evicted_bytes + waste_bytes + conflict_bytes
    cycles = costs.shared_read_cycles(chip, read_bytes, missed_bytes) + over(lost_bytes, hbm_rate)
    return Shared(cycles, over(missed_bytes + conflict_bytes, hbm_rate))


def _share_on_one_channel(chip: Chip, gemm: Gemm) -> float:
    """The share of the inputs whose rows lie a multiple of HBM's interleave apart."""
    a_bytes = gemm.a.batch * gemm.a_bytes
    operands = (gemm.a, gemm.m, a_bytes), (gemm.b, gemm.n, gemm.input_bytes - a_bytes)
    return sum(
        size / gemm.input_bytes
        for operand, extent, size in operands
        if not operand.nz
        and (gemm.k if operand.k_contiguous else extent) * operand.bits % (8 * chip.interleave_bytes) == 0
    )


def set_latency(model: Model, chip: Chip, core: Core, work: Work, shared: Shared, ramps: Ramps) -> None:
    """Make the busiest core's time the model's cost."""
    # With one buffer, a producer and its consumer take turns. With two, only their ramps add.
    earlier_drains = maximum(0, work.fixpipe - ramps.last_drain)
    stalls = select(core.l0_buffers <= 1, minimum(work.cube, work.mte1), ramps.step)
    stalls += (core.l0c_buffers <= 1) * share_of(earlier_drains, chip.drain_stall)
    computing = maximum(work.cube, work.mte1) + stalls

    # The cores that start early keep the shared bandwidth busy, so only the last core's own work waits for its start.
    # A port that is nearly full cannot keep up with that bandwidth all the time.
    late_start = costs.rounded(chip.core_start_cycles)
    loading = maximum(work.mte2, work.vector, shared.cycles - late_start + share_of(work.mte2, chip.overlap_loss))
    first_load = minimum(ramps.first_load, loading)
    overlapped = maximum(
        first_load + computing,
        loading + ramps.last_chunk,
        share_of(loading + computing, chip.overlap_limit),  # near equals stall each other
        share_of(shared.on_hbm, chip.miss_stall) - late_start + work.cube + stalls,  # two buffers hide L2, not HBM
    )
    overlapped += share_of(minimum(loading, computing), chip.overlap_loss)
    multiplied = select(core.l1_buffers <= 1, loading + computing, overlapped)

    drained = maximum(multiplied + ramps.last_drain, first_load + ramps.first_tile + work.fixpipe)
    model.cost = costs.launch_cycles(chip) + late_start + drained
    model.pipes = {
        "cube": work.cube,
        "mte2": maximum(work.mte2, shared.cycles),
        "mte1": work.mte1,
        "fixpipe": work.fixpipe,
    }
    if work.vector != 0:
        model.pipes["vector"] = work.vector
