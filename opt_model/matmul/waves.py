"""What `asw` and `stream_k` share: output tiles dealt to the cores in waves, in an order that L2 can follow."""

from collections import Counter
from typing import NamedTuple

from opt_model.algebra import Model, Term, both, ceil_div, lookup, maximum, minimum, select
from opt_model.algebra.expr import span_of
from opt_model.hardware import Chip, costs
from opt_model.hardware.costs import FRACTAL
from opt_model.matmul.core import BAND, Core
from opt_model.matmul.gemm import BIAS_BYTES, Gemm
from opt_model.matmul.latency import Shared, first_read_misses
from opt_model.matmul.work import (
    Load,
    Work,
    bias_load,
    multiply_cycles,
    operand_load,
    pieces_of,
    short_row_bytes,
    widens_through_l2,
    write_cycles,
)

_DEFAULT_BAND = 4  # the vendor's, where the order makes no difference


class Grid(NamedTuple):
    m: Term
    n: Term
    tile_rows: Term  # of one batch, over all groups
    tile_columns: Term
    tiles: Term
    cores: Term
    earlier_waves: Term  # the full waves before the last
    last_tiles: Term  # from 1 to `cores`


class Streams(NamedTuple):
    """Flags: whether an operand is loaded for every tile, as opposed to staying in L1."""

    a: Term = 1
    b: Term = 1


def grid_of(model: Model, gemm: Gemm, m: Term, n: Term, cores: Term) -> Grid:
    heights = Counter(rows + -rows % FRACTAL for rows in gemm.rows)
    tile_rows = sum(groups * ceil_div(height, m) for height, groups in heights.items())
    tile_columns = ceil_div(gemm.n, n)
    tiles = gemm.batch * tile_rows * tile_columns
    earlier_waves = (tiles - 1) // cores
    last_tiles = maximum(1, minimum(tiles - earlier_waves * cores, cores))
    model.counts |= {"tiles": tiles, "waves": earlier_waves + 1, "last_wave_tiles": last_tiles}
    return Grid(m, n, tile_rows, tile_columns, tiles, cores, earlier_waves, last_tiles)


def clipped(gemm: Gemm, m: Term, n: Term) -> tuple[Term, Term]:
    return minimum(m, gemm.m), minimum(n, gemm.n)


def tile_work(
    chip: Chip, gemm: Gemm, core: Core, tile: tuple[Term, Term], k: Term, streams: Streams, missed_bytes: Term
) -> Work:
    """One tile of `rows` by `columns`, accumulated over `k`."""
    rows, columns = tile
    cube, mte1 = multiply_cycles(chip, gemm, rows, columns, k, pieces_of(k, core.l1_k, core.base_k))
    load = operand_load(chip, gemm, gemm.a, rows, k, core.l1_k).times(streams.a)
    load = load.plus(operand_load(chip, gemm, gemm.b, columns, k, core.l1_k).times(streams.b))
    load = load.plus(bias_load(gemm, columns))
    mte2 = costs.core_read_cycles(chip, load.port_bytes, missed_bytes, load.instructions)
    return Work(cube, mte1, mte2, load.vector_cycles, write_cycles(chip, gemm, core, rows, columns))


def chunk_bytes(gemm: Gemm, core: Core, tile: tuple[Term, Term], k: Term, streams: Streams) -> Term:
    """What a tile's first loads bring."""
    chunk_k = minimum(core.l1_k, k)
    return gemm.a.stored_bytes(streams.a * tile[0], chunk_k) + gemm.b.stored_bytes(streams.b * tile[1], chunk_k)


def b_traffic_bytes(chip: Chip, gemm: Gemm, columns: Term) -> Term:
    """Reading `columns` of B over all of K, with the widened copy where that comes back through L2."""
    copy_bytes = gemm.cube_bytes(columns, gemm.k) if gemm.b.widened and widens_through_l2(chip) else 0
    return gemm.b.stored_bytes(columns, gemm.k) + copy_bytes


def read_bytes(chip: Chip, gemm: Gemm, grid: Grid, streams: Streams) -> Term:
    """All cores' reads. A is read for each column of tiles and B for each row, or once by each core if resident."""
    all_rows = gemm.batch * grid.tile_rows
    a_reads = select(streams.a, gemm.batch * grid.tile_columns, grid.cores)
    b_reads = select(streams.b, all_rows, grid.cores)
    bias_bytes = all_rows * (gemm.n * BIAS_BYTES * gemm.bias)
    return a_reads * gemm.a_bytes + b_reads * b_traffic_bytes(chip, gemm, gemm.n) + bias_bytes


def short_rows(chip: Chip, gemm: Gemm, core: Core, grid: Grid, streams: Streams) -> Term:
    """What the first read of both operands wastes of HBM's bandwidth. A resident operand comes in whole rows."""
    of_a = short_row_bytes(chip, gemm, gemm.a, core.l1_k, grid.m, grid.tile_rows)
    of_b = short_row_bytes(chip, gemm, gemm.b, core.l1_k, grid.n, grid.tile_columns)
    return streams.a * of_a + streams.b * of_b


def decide_band(model: Model, chip: Chip, gemm: Gemm, grid: Grid, streams: Streams) -> Term:
    """Decide the order of tiles, and return the bytes that then come from HBM.

    A wave covers `band` rows of tiles and as many columns as there are cores for. What a band reads again stays
    in L2 only if all that is read in between fits: beyond that, L2 keeps next to nothing.
    """
    l2_bytes, once = costs.usable_l2_bytes(chip), first_read_misses(chip, gemm)
    if gemm.grouped:
        once += (gemm.input_bytes > l2_bytes) * _groups_with_a_short_tile(gemm, grid.m) * gemm.b_bytes
    tile_rows = ceil_div(gemm.m, grid.m)
    everything_stays = gemm.a.stored_bytes(gemm.m, gemm.k) + gemm.b_bytes <= l2_bytes
    if everything_stays == 1 and "band" not in model.pins:
        model.derive("band", minimum(_DEFAULT_BAND, tile_rows))
        return once
    band = model.decide("band", 1, gemm.padded[0] // FRACTAL, weight=BAND, large_first=False, pin_may_exceed=True)
    if "band" not in model.pins:
        model.require("band_within_grid", band <= tile_rows, "a band cannot have more rows of tiles than there are")
    band = minimum(band, tile_rows)
    wave_columns = ceil_div(grid.cores, band)
    band_bytes = gemm.a.stored_bytes(minimum(band * grid.m, gemm.m), gemm.k)
    wave_bytes = gemm.b.stored_bytes(minimum(2 * wave_columns * grid.n, gemm.n), gemm.k)  # waves straddle columns
    a_evicted = band_bytes + wave_bytes > l2_bytes
    b_evicted = band_bytes + gemm.b_bytes > l2_bytes
    a_again = gemm.batch * a_evicted * ((grid.tile_columns - 1) // wave_columns)
    b_again = gemm.batch * b_evicted * (ceil_div(tile_rows, band) - 1)
    # A broadcast operand must also last from one batch to the next.
    a_again += (gemm.batch - gemm.a.batch) * maximum(a_evicted, both(band < tile_rows, 1 - everything_stays))
    b_again += (gemm.batch - gemm.b.batch) * b_evicted
    return once + streams.a * a_again * gemm.a_bytes + streams.b * b_again * (len(gemm.rows) * gemm.b_bytes)


def _groups_with_a_short_tile(gemm: Gemm, m: Term) -> Term:
    """Tiles run tallest first, so an expert's short last tile reads its weights long after its full ones did."""
    heights = Counter(-(-rows // FRACTAL) for rows in gemm.rows)
    least, most = span_of(fractals := ceil_div(m, FRACTAL))
    sides = range(least, most + 1)
    counts = [sum(groups for height, groups in heights.items() if height > side and height % side) for side in sides]
    return lookup(fractals - least, counts)


def waves_work(
    chip: Chip, gemm: Gemm, grid: Grid, main: Work, last: Work, shared: Shared, setup: Load
) -> tuple[Work, Shared]:
    """The busiest core's work. Its loads wait for its own port and for the bandwidth that all cores share.

    A last wave with idle cores cannot use their share of that bandwidth, so its port time adds to the full waves'.
    """
    work = main.repeated(grid.earlier_waves, last)
    at_port = work.mte2 + costs.core_read_cycles(chip, setup.port_bytes, 0, setup.instructions)
    earlier_shared = grid.earlier_waves * grid.cores * (shared.cycles // grid.tiles)
    shared = shared._replace(cycles=maximum(shared.cycles, earlier_shared + last.mte2))
    # This floor changes no value. It keeps the proof's bound tight while tile counts and sizes are still open.
    cube = maximum(work.cube, ceil_div(gemm.total_cube_cycles(chip), grid.cores))
    return work._replace(cube=cube, mte2=at_port, vector=work.vector + setup.vector_cycles), shared
