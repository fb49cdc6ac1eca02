"""Which core takes which output tile, and when."""

from itertools import groupby
from typing import NamedTuple

from opt_model.matmul.plan import MatmulPlan
from opt_model.matmul.replay.memory import cut, padded


class Tile(NamedTuple):
    product: int  # the batch or the expert
    rows: range
    columns: range


def waves_of(plan: MatmulPlan, products: list[range], columns: range, grouped: bool) -> list[list[Tile]]:
    """Tile i of each wave is for core i. `products` are the rows of each batch or expert."""
    tiles = [tile for product, rows in enumerate(products) for tile in _tiled(Tile(product, rows, columns), plan)]

    def in_bands(tile: Tile) -> tuple[int, ...]:
        band = (tile.rows.start - products[tile.product].start) // (plan.band * plan.base_m)
        return tile.product, band, tile.columns.start, tile.rows.start

    if grouped:
        tiles.sort(key=lambda tile: (-padded(len(tile.rows)), in_bands(tile)))
    else:
        last_wave = cut(range(len(tiles)), plan.cores_used)[-1].start
        tiles[:last_wave] = sorted(tiles[:last_wave], key=in_bands)
    return [tiles[start : start + plan.cores_used] for start in range(0, len(tiles), plan.cores_used)]


def tail_of(plan: MatmulPlan, wave: list[Tile], columns: range) -> list[Tile]:
    """The pieces that take the place of the last wave's tiles."""
    if plan.tail == "none":
        return wave
    regions = wave if plan.tail == "split" else _joined(wave, columns)
    return [piece for region in regions for piece in _tiled(region, plan, tail=True)]


def _joined(wave: list[Tile], all_columns: range) -> list[Tile]:
    """Each row of tiles as one rectangle; and then, in each batch, the rows that are whole as one."""
    regions: list[Tile] = []
    for (product, rows), row in groupby(wave, key=lambda tile: tile[:2]):
        columns = range(next(row).columns.start, all_columns.stop)
        if regions and regions[-1].product == product and regions[-1].columns == columns == all_columns:
            rows = range(regions.pop().rows.start, rows.stop)
        regions.append(Tile(product, rows, columns))
    return regions


def _tiled(region: Tile, plan: MatmulPlan, tail: bool = False) -> list[Tile]:
    m, n = (plan.tail_m, plan.tail_n) if tail else (plan.base_m, plan.base_n)
    return [Tile(region.product, rows, columns) for rows in cut(region.rows, m) for columns in cut(region.columns, n)]
