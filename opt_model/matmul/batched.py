"""`iter_batch` and `merge_batch`: each core takes whole batches, and one instruction moves several of them."""

from opt_model.algebra import Model, Term, both, ceil_div, implies, maximum, minimum, round_up
from opt_model.hardware import Chip, costs
from opt_model.hardware.costs import FRACTAL
from opt_model.matmul.core import CORES, TAIL, TILE, Core, decide_core, decide_tile, require_capacities
from opt_model.matmul.gemm import BIAS_BYTES, Gemm
from opt_model.matmul.latency import Shared, first_read_misses, set_latency, shared_cycles, tile_ramps
from opt_model.matmul.work import (
    Work,
    bias_load,
    multiply_cycles,
    operand_load,
    pieces_of,
    short_row_bytes,
    write_cycles,
)


def iter_unmet(gemm: Gemm, chip: Chip) -> dict[str, str]:
    """Why the branch cannot apply, by the name of the constraint."""
    reasons = {
        "needs_batches": (gemm.batch == 1, "this branch needs more than one batch, and no fold"),
        "needs_plain_weights": (gemm.b.nz or gemm.b.widened, "this branch needs ND weights in the Cube's dtype"),
    }
    return {name: reason for name, (fails, reason) in reasons.items() if fails}


def merge_unmet(gemm: Gemm, chip: Chip) -> dict[str, str]:
    reasons = {
        "merge_needs_equal_batches": (gemm.a.batch != gemm.b.batch, "merge_batch cannot broadcast an operand"),
        "merge_without_bias": (gemm.bias, "merge_batch cannot add a bias"),
    }
    return iter_unmet(gemm, chip) | {name: reason for name, (fails, reason) in reasons.items() if fails}


def build_iter(model: Model, gemm: Gemm, chip: Chip) -> None:
    """L1 holds `batch_l1` whole batches. L0 takes `batch_l0` of them at once, or one batch tile by tile."""
    padded_m, padded_n, padded_k = gemm.padded
    m, n = decide_tile(model, gemm, chip)
    cores, batches = _decide_cores(model, gemm, chip)
    most = min(gemm.batch, chip.l1_bytes * 8 // (FRACTAL * gemm.k_step * gemm.cube.bits))
    in_l1 = model.decide("batch_l1", 1, most, weight=TAIL, pin_may_exceed=True)
    in_l0 = model.decide("batch_l0", 1, min(most, chip.l0c_bytes // 1024), weight=TAIL, pin_may_exceed=True)
    core = decide_core(model, gemm, chip, whole_k_in_l1=True)
    _derive_the_rest(model, m, n)
    model.require("batch_l0_within_l1", in_l0 <= in_l1, "batch_l0 must not exceed batch_l1")
    whole = both(m >= padded_m, n >= padded_n, core.base_k >= padded_k)
    model.require("whole_batches_in_l0", implies(in_l0 >= 2, whole), "several batches share L0 only as whole tiles")

    # A broadcast operand is loaded once, and stays.
    l1_bytes = sum(
        gemm.l1_bytes(operand, extent, core.l1_k) * (core.l1_buffers * in_l1 if operand.batch > 1 else 1)
        for operand, extent in ((gemm.a, padded_m), (gemm.b, padded_n))
    )
    bias_bytes = padded_n * BIAS_BYTES * gemm.bias
    require_capacities(model, gemm, chip, core, (m, n), l1_bytes=l1_bytes + bias_bytes, batches_in_l0=in_l0)

    tile_rows, tile_columns = ceil_div(gemm.m, m), ceil_div(gemm.n, n)
    steps = tile_rows * tile_columns * ceil_div(gemm.k, core.base_k)
    rounds = pieces_of(batches, in_l1, in_l0)
    batch_cube, _ = multiply_cycles(chip, gemm, gemm.m, gemm.n, gemm.k, steps)
    a_bytes, b_bytes = (
        tile_columns * gemm.cube_bytes(padded_m, padded_k),
        tile_rows * gemm.cube_bytes(padded_n, padded_k),
    )
    batch_moves = costs.mte1_cycles(chip, a_bytes, b_bytes, 0)
    tile = minimum(m, gemm.m), minimum(n, gemm.n)
    mte2, shared = _load_cycles(model, chip, gemm, core, cores, batches, ceil_div(batches, in_l1))
    work = Work(
        cube=batches * batch_cube,
        mte1=batches * batch_moves + costs.mte1_cycles(chip, 0, 0, 2 * rounds * steps),
        mte2=mte2,
        vector=0,
        fixpipe=write_cycles(
            chip, gemm, core, batches * tile_columns * gemm.m, tile[1], rounds * tile_rows * tile_columns
        ),
    )
    loaded, stacked = minimum(in_l1, batches), minimum(in_l0, batches)
    first_bytes = sum(
        size * (loaded if operand.batch > 1 else 1)
        for operand, size in ((gemm.a, gemm.a_bytes), (gemm.b, gemm.b_bytes))
    )
    last_drain = write_cycles(chip, gemm, core, stacked * tile[0], tile[1])
    ramps = tile_ramps(chip, gemm, core, tile, gemm.k, first_bytes, last_drain)
    ramps = ramps._replace(
        step=stacked * ramps.step,
        last_chunk=loaded * maximum(batch_cube, batch_moves),
        first_tile=stacked * ramps.first_tile,
    )
    set_latency(model, chip, core, work, shared, ramps._replace(step=minimum(ramps.step, work.cube, work.mte1)))


def build_merge(model: Model, gemm: Gemm, chip: Chip) -> None:
    """`batch_l0` batches are stacked along both M and N and multiplied as one. Only the diagonal blocks are kept."""
    padded_m, padded_n, _ = gemm.padded
    most = min(gemm.batch, chip.l0c_bytes // (4 * FRACTAL * padded_n))
    pin = "batch_l1" if "batch_l1" in model.pins else "batch_l0"
    merged = model.decide(pin, 2, most, weight=TILE, pin_may_exceed=True)
    model.derive("batch_l0" if pin == "batch_l1" else "batch_l1", merged)
    # Rows pack without padding between batches, unless A is stored transposed.
    m = model.derive("base_m", round_up(merged * (gemm.m if gemm.a.k_contiguous else padded_m), FRACTAL))
    n = model.derive("base_n", merged * padded_n)
    cores, batches = _decide_cores(model, gemm, chip)
    core = decide_core(model, gemm, chip)
    _derive_the_rest(model, m, n)
    model.require("batches_to_merge", merged <= batches, "a core must have as many batches as are merged")
    l1_bytes = core.l1_buffers * (gemm.l1_bytes(gemm.a, m, core.l1_k) + gemm.l1_bytes(gemm.b, n, core.l1_k))
    require_capacities(model, gemm, chip, core, (m, n), l1_bytes=l1_bytes)

    rounds = ceil_div(batches, merged)
    cube, mte1 = multiply_cycles(chip, gemm, m, n, gemm.k, pieces_of(gemm.k, core.l1_k, core.base_k))
    mte2, shared = _load_cycles(model, chip, gemm, core, cores, batches, rounds)
    work = Work(
        cube=rounds * cube,
        mte1=rounds * mte1,
        mte2=mte2,
        vector=0,
        fixpipe=write_cycles(chip, gemm, core, batches * gemm.m, gemm.n, rounds),
    )
    chunk_k = minimum(core.l1_k, gemm.k)
    first_bytes = merged * (gemm.a.stored_bytes(gemm.m, chunk_k) + gemm.b.stored_bytes(gemm.n, chunk_k))
    last_drain = write_cycles(chip, gemm, core, merged * gemm.m, gemm.n)
    set_latency(model, chip, core, work, shared, tile_ramps(chip, gemm, core, (m, n), gemm.k, first_bytes, last_drain))


def _decide_cores(model: Model, gemm: Gemm, chip: Chip) -> tuple[Term, Term]:
    """The cores, and the batches of the busiest one."""
    cores = model.decide("cores_used", 1, min(chip.cores, gemm.batch), weight=CORES, large_first=False)
    batches = model.counts["batches_per_core"] = ceil_div(gemm.batch, cores)
    return cores, batches


def _derive_the_rest(model: Model, m: Term, n: Term) -> None:
    constant: dict[str, Term | str] = {"resident": "none", "tail": "none", "split_k": 1, "band": 1}
    for name, value in (constant | {"tail_m": m, "tail_n": n}).items():
        model.derive(name, value)


def _load_cycles(
    model: Model, chip: Chip, gemm: Gemm, core: Core, cores: Term, batches: Term, rounds: Term
) -> tuple[Term, Shared]:
    """MTE2 on a core that loads its `batches` in `rounds`, one instruction for each operand and chunk of K."""
    port_bytes, instructions, _ = bias_load(gemm, gemm.n)
    read_bytes = cores * port_bytes
    waste_bytes: Term = 0
    for operand, extent in ((gemm.a, gemm.m), (gemm.b, gemm.n)):
        load, is_batched = operand_load(chip, gemm, operand, extent, gemm.k, core.l1_k), operand.batch > 1
        port_bytes += load.port_bytes * (batches if is_batched else 1)
        instructions += load.instructions * (rounds if is_batched else 1)
        read_bytes += operand.stored_bytes(extent, gemm.k) * (operand.batch if is_batched else cores)
        waste_bytes += short_row_bytes(chip, gemm, operand, core.l1_k, extent, 1)
    missed_bytes = first_read_misses(chip, gemm)
    at_port = costs.core_read_cycles(chip, port_bytes, batches * (missed_bytes // gemm.batch), instructions)
    return at_port, shared_cycles(model, chip, gemm, read_bytes, missed_bytes, waste_bytes)
