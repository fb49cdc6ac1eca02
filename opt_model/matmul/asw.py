"""`asw`: each core takes whole output tiles over all of K. The last wave may use a smaller tile."""

from typing import NamedTuple

from opt_model.algebra import Model, Term, both, ceil_div, either, implies, maximum, minimum, round_up, select
from opt_model.hardware import Chip
from opt_model.hardware.costs import FRACTAL, rounded
from opt_model.matmul import waves
from opt_model.matmul.core import CORES, STRUCTURE, TAIL, decide_core, decide_tile, largest_sides, require_capacities
from opt_model.matmul.gemm import BIAS_BYTES, Gemm
from opt_model.matmul.latency import set_latency, shared_cycles, tile_ramps
from opt_model.matmul.waves import Grid, Streams
from opt_model.matmul.work import operand_load


class _Region(NamedTuple):
    """In row-major order, the last wave's tiles are whole batches, a full-width strip and the end of one more row."""

    batches: Term
    strip_height: Term
    row_height: Term
    row_width: Term

    def pieces(self, gemm: Gemm, m: Term, n: Term) -> Term:
        full_width = self.batches * ceil_div(gemm.m, m) + ceil_div(self.strip_height, m)
        return full_width * ceil_div(gemm.n, n) + ceil_div(self.row_height, m) * ceil_div(self.row_width, n)

    def area(self, gemm: Gemm) -> Term:
        return (self.batches * gemm.m + self.strip_height) * gemm.n + self.row_height * self.row_width


def build(model: Model, gemm: Gemm, chip: Chip) -> None:
    streams = _decide_resident(model, gemm)
    m, n = decide_tile(model, gemm, chip)
    cores = model.decide("cores_used", 1, chip.cores, weight=CORES)
    grid = waves.grid_of(model, gemm, m, n, cores)
    model.require("a_tile_for_each_core", cores <= grid.tiles, "each core that is used needs a tile")
    tail_m, tail_n, has_tail = _decide_tail(model, gemm, chip, grid)
    core = decide_core(model, gemm, chip)
    missed_bytes = waves.decide_band(model, chip, gemm, grid, streams)
    for name in ("split_k", "batch_l1", "batch_l0"):
        model.derive(name, 1)

    padded_m, padded_n, padded_k = gemm.padded
    a_in_l1 = select(
        streams.a, core.l1_buffers * gemm.l1_bytes(gemm.a, m, core.l1_k), gemm.l1_bytes(gemm.a, padded_m, padded_k)
    )
    b_in_l1 = select(
        streams.b, core.l1_buffers * gemm.l1_bytes(gemm.b, n, core.l1_k), gemm.l1_bytes(gemm.b, padded_n, padded_k)
    )
    require_capacities(model, gemm, chip, core, (m, n), l1_bytes=a_in_l1 + b_in_l1)

    tile = _busiest_tile(gemm, grid)
    piece = tile if has_tail == 0 else waves.clipped(gemm, tail_m, tail_n)
    cuts_m, cuts_n = (1, 1) if has_tail == 0 else (ceil_div(tile[0], piece[0]), ceil_div(tile[1], piece[1]))
    missed_per_tile = missed_bytes // grid.tiles
    main = waves.tile_work(chip, gemm, core, tile, gemm.k, streams, missed_per_tile)
    last = waves.tile_work(chip, gemm, core, piece, gemm.k, streams, missed_per_tile // (cuts_m * cuts_n))

    # Each cut of a last-wave tile reads the operand along it once more. Edge tiles and a retiled wave read less.
    a_again = streams.a * (cuts_n - 1) * gemm.a.stored_bytes(tile[0], gemm.k)
    b_again = (cuts_m - 1) * (streams.b * waves.b_traffic_bytes(chip, gemm, tile[1]) + tile[1] * BIAS_BYTES * gemm.bias)
    read_bytes = waves.read_bytes(chip, gemm, grid, streams) + grid.last_tiles * (a_again + b_again)
    shared = shared_cycles(
        model, chip, gemm, read_bytes, missed_bytes, waves.short_rows(chip, gemm, core, grid, streams)
    )

    resident = operand_load(chip, gemm, gemm.a, gemm.m, gemm.k, gemm.k).times(1 - streams.a)
    resident = resident.plus(operand_load(chip, gemm, gemm.b, gemm.n, gemm.k, gemm.k).times(1 - streams.b))
    first_bytes = waves.chunk_bytes(gemm, core, tile, gemm.k, streams) + resident.port_bytes
    ramps = tile_ramps(chip, gemm, core, tile, gemm.k, first_bytes, last.fixpipe)
    set_latency(model, chip, core, *waves.waves_work(chip, gemm, grid, main, last, shared, resident), ramps)
    model.cost += has_tail * rounded(chip.tail_cycles)


def _decide_resident(model: Model, gemm: Gemm) -> Streams:
    resident = model.choose("resident", ("none", "a", "b"), weight=STRUCTURE)
    keeps_b = resident >= 2
    keeps_a = both(resident >= 1, resident <= 1)
    may_keep_a, may_keep_b = (operand.batch == 1 and not gemm.grouped for operand in (gemm.a, gemm.b))
    rule = "a resident operand must be the same for every batch and group"
    model.require("resident_is_shared", both(implies(keeps_a, may_keep_a), implies(keeps_b, may_keep_b)), rule)
    return Streams(1 - keeps_a if may_keep_a else 1, 1 - keeps_b if may_keep_b else 1)


def _busiest_tile(gemm: Gemm, grid: Grid) -> tuple[Term, Term]:
    """The rows and columns that each of the busiest core's tiles is charged for."""
    rows, columns = waves.clipped(gemm, grid.m, grid.n)
    if gemm.grouped:
        # Tiles are dealt tallest first, so no core gets more rows than the average plus one full tile.
        all_rows = sum(round_up(count, FRACTAL) for count in gemm.rows) * grid.tile_columns
        rows = minimum(rows, ceil_div(ceil_div(all_rows, grid.cores) + grid.m, grid.earlier_waves + 1))
    return rows, columns


def _decide_tail(model: Model, gemm: Gemm, chip: Chip, grid: Grid) -> tuple[Term, Term, Term]:
    """The tile of the last wave, and a flag for whether it differs from the others."""
    if gemm.grouped or model.pins.get("tail") == "none":
        model.derive("tail", "none")
        return model.derive("tail_m", grid.m), model.derive("tail_n", grid.n), 0
    most_m, most_n = largest_sides(model, gemm, chip)
    most_m, most_n = int(model.pins.get("base_m", most_m)), int(model.pins.get("base_n", most_n))
    tail_m = model.decide("tail_m", FRACTAL, most_m, step=FRACTAL, weight=TAIL, pin_may_exceed=True)
    tail_n = model.decide("tail_n", FRACTAL, most_n, step=FRACTAL, weight=TAIL, pin_may_exceed=True)
    rule = "the tile of the last wave must not be larger than the base tile"
    model.require("tail_within_tile", both(tail_m <= grid.m, tail_n <= grid.n), rule)
    differs = either(tail_m < grid.m, tail_n < grid.n)
    has_tail = 1 if "tail" in model.pins else differs  # the pin demands as much, and a constant shortens the proof

    # Otherwise the solver would idle cores just to have a small last wave to cut.
    may_cut = both(grid.cores >= chip.cores, grid.earlier_waves >= 1)
    model.require(
        "tail_after_full_waves", implies(has_tail, may_cut), "a tail needs a full wave on all cores before it"
    )
    region = _last_region(gemm, grid)
    pieces = region.pieces(gemm, tail_m, tail_n)
    rule = "the pieces of the last wave must not outnumber the cores"
    model.require("tail_fits_one_wave", implies(has_tail, pieces <= chip.cores), rule)
    rows, columns = waves.clipped(gemm, grid.m, grid.n)
    split_pieces = grid.last_tiles * ceil_div(rows, tail_m) * ceil_div(columns, tail_n)
    model.derive("tail", differs * (1 + (split_pieces > chip.cores)), ("none", "split", "retile"))
    # On every legal point these are the tail's own sides, since its pieces cover the region. Said this way, the
    # proof need not look for that.
    tail_m, tail_n = (select(may_cut, minimum(mine, base), base) for mine, base in ((tail_m, grid.m), (tail_n, grid.n)))
    share = ceil_div(region.area(gemm), chip.cores)
    least_m, least_n = minimum(grid.m, ceil_div(share, tail_n)), minimum(grid.n, ceil_div(share, tail_m))
    return maximum(tail_m, least_m), maximum(tail_n, least_n), has_tail


def _last_region(gemm: Gemm, grid: Grid) -> _Region:
    per_batch = grid.tile_rows * grid.tile_columns
    batches = grid.last_tiles // per_batch if gemm.batch > 1 else 0
    rest = maximum(0, grid.last_tiles - batches * per_batch)
    strip_rows = rest // grid.tile_columns
    row_tiles = maximum(0, rest - strip_rows * grid.tile_columns)
    short_m, short_n = maximum(0, grid.tile_rows * grid.m - gemm.m), maximum(0, grid.tile_columns * grid.n - gemm.n)
    strip_height = maximum(0, strip_rows * grid.m - short_m)
    row_height = maximum(0, grid.m - (strip_rows <= 0) * short_m)
    row_width = maximum(0, row_tiles * grid.n - short_n)
    return _Region(batches, strip_height, row_height, row_width)
