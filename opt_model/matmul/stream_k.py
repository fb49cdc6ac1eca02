"""`stream_k`: the tiles of the last wave are each split along K over several cores, and then added up.

With fewer tiles than cores that wave is the only one, and the plan is a grid over K, batch, M and N.
"""

from opt_model.algebra import Model, Term, ceil_div, maximum, minimum, over, round_up, select
from opt_model.hardware import Chip, costs
from opt_model.hardware.costs import FRACTAL, rounded
from opt_model.matmul import waves
from opt_model.matmul.core import TAIL, decide_core, decide_tile, require_capacities
from opt_model.matmul.gemm import ACCUMULATOR_BITS, Gemm
from opt_model.matmul.latency import set_latency, shared_cycles, tile_ramps
from opt_model.matmul.waves import Grid, Streams
from opt_model.matmul.work import Load

WORKSPACE_SLOT_BYTES = 256 * 256 * 4
_PARTIAL_BYTES = ACCUMULATOR_BITS // 8


def unmet(gemm: Gemm, chip: Chip) -> dict[str, str]:
    """Why the branch cannot apply, by the name of the constraint."""
    reasons = {
        "stream_k_needs_depth": (gemm.k <= gemm.k_step, f"stream_k needs a K of more than {gemm.k_step}"),
        "stream_k_needs_cores": (chip.cores < 2, "stream_k needs at least two cores"),
        "stream_k_not_grouped": (gemm.grouped, "a grouped matmul has one tile configuration, so it cannot split K"),
    }
    return {name: reason for name, (fails, reason) in reasons.items() if fails}


def build(model: Model, gemm: Gemm, chip: Chip) -> None:
    m, n = decide_tile(model, gemm, chip)
    split = model.decide("split_k", 2, min(chip.cores, gemm.padded[2] // gemm.k_step), weight=TAIL, large_first=False)
    grid = waves.grid_of(model, gemm, m, n, chip.cores)
    slices = grid.last_tiles * split
    model.require("a_core_for_each_slice", slices <= chip.cores, "the last wave's tiles times split_k exceed the cores")
    model.derive("cores_used", select(grid.earlier_waves >= 1, chip.cores, slices))
    core = decide_core(model, gemm, chip)
    missed_bytes = waves.decide_band(model, chip, gemm, grid, Streams())
    constant: dict[str, Term | str] = {"resident": "none", "tail": "none", "batch_l1": 1, "batch_l0": 1}
    for name, value in (constant | {"tail_m": m, "tail_n": n}).items():
        model.derive(name, value)

    l1_bytes = core.l1_buffers * (gemm.l1_bytes(gemm.a, m, core.l1_k) + gemm.l1_bytes(gemm.b, n, core.l1_k))
    reduction_bytes = 2 * split * n * _PARTIAL_BYTES  # one row of each partial tile, twice over
    require_capacities(
        model,
        gemm,
        chip,
        core,
        (m, n),
        l1_bytes=l1_bytes,
        reduction_bytes=reduction_bytes,
        reduces_early=grid.earlier_waves >= 1,
    )
    model.fits("workspace_slot", "a core's workspace slot", m * n * _PARTIAL_BYTES, WORKSPACE_SLOT_BYTES)

    tile = waves.clipped(gemm, m, n)
    slice_k = round_up(ceil_div(gemm.k, split), gemm.k_step)
    busy = ceil_div(gemm.k, slice_k)  # rounding a slice up can leave the last ones empty
    missed_per_tile = missed_bytes // grid.tiles
    main = waves.tile_work(chip, gemm, core, tile, gemm.k, Streams(), missed_per_tile)
    last = waves.tile_work(chip, gemm, core, tile, slice_k, Streams(), missed_per_tile // busy)
    partial_bytes = round_up(tile[0], FRACTAL) * round_up(tile[1], FRACTAL) * _PARTIAL_BYTES
    last = last._replace(fixpipe=costs.fixpipe_cycles(chip, partial_bytes, 1))

    scales_again = grid.last_tiles * (split - 1) * gemm.straddled_scale_bytes(gemm.b, tile[1])
    read_bytes = waves.read_bytes(chip, gemm, grid, Streams()) + scales_again
    shared = shared_cycles(
        model, chip, gemm, read_bytes, missed_bytes, waves.short_rows(chip, gemm, core, grid, Streams())
    )
    model.counts["partial_bytes"] = slices * partial_bytes
    first_k = select(grid.earlier_waves >= 1, gemm.k, slice_k)
    first_bytes = waves.chunk_bytes(gemm, core, tile, first_k, Streams())
    ramps = tile_ramps(chip, gemm, core, tile, first_k, first_bytes, last.fixpipe)
    set_latency(model, chip, core, *waves.waves_work(chip, gemm, grid, main, last, shared, Load(0, 0)), ramps)

    # After full waves the split one runs early, and the Cube's work hides the reduction.
    reduction = model.pipes["reduce"] = _reduction_cycles(chip, gemm, grid, tile, slices * partial_bytes)
    hidden = minimum(grid.earlier_waves, 1) * main.cube
    model.cost += rounded(chip.barrier_cycles) + maximum(0, reduction - hidden)


def _reduction_cycles(chip: Chip, gemm: Gemm, grid: Grid, tile: tuple[Term, Term], partial_bytes: Term) -> Term:
    """The Vector cores of the whole chip read the partial tiles from L2, add them and write the results."""
    reading = costs.shared_read_cycles(chip, partial_bytes, 0) + rounded(chip.load_start_cycles)
    adding = over(partial_bytes, chip.vector_rate * chip.vectors_per_core * chip.cores)
    result_bytes = grid.last_tiles * tile[0] * tile[1] * (gemm.out_bits // 8)
    return reading + adding + costs.fixpipe_cycles(chip, ceil_div(result_bytes, chip.cores), 1)
