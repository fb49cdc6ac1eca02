"""A matmul's plan as a picture: its tiles coloured by wave, and its pipelines as bars."""

from collections.abc import Iterator
from itertools import accumulate, islice
from typing import Any, NamedTuple

from opt_model.errors import InputError
from opt_model.files import StrPath
from opt_model.matmul.gemm import Gemm
from opt_model.matmul.plan import MatmulPlan
from opt_model.report.exports.launch import launched
from opt_model.report.figures import literal, new_figure, plot_format, save_figure
from opt_model.result import Result

MAX_DRAWN = 6000  # beyond this many tiles, only the last ones are drawn
_TAIL_COLOUR = "#f28e2b"


class Piece(NamedTuple):
    """A rectangle of the output that one core computes. Batches and experts are stacked along the rows."""

    row: int
    column: int
    rows: int
    columns: int
    wave: int


def plot_matmul(result: Result, path: StrPath) -> None:
    plot_format(path)
    if result.plan is None:
        raise InputError("there is nothing to plot, because the problem is infeasible")
    figure = new_figure(11, 5.2)
    tiles, bars = figure.subplots(1, 2, width_ratios=(3, 2))
    figure.suptitle(literal(f"{result.problem.describe()[0]} on {result.chip.name}"))
    _draw_tiles(figure, tiles, launched(result), result.plan, result.chip.cores)
    _draw_pipes(bars, result)
    save_figure(figure, path)


def pieces(gemm: Gemm, plan: MatmulPlan) -> list[Piece]:
    """The output's tiles in the order of work, with the last wave as it is really cut."""
    if plan.branch in ("iter_batch", "merge_batch"):
        drawn = range(max(0, gemm.batch - MAX_DRAWN), gemm.batch)
        return [Piece(i * gemm.m, 0, gemm.m, gemm.n, i // plan.batch_l1 // plan.cores_used) for i in drawn]
    across = -(-gemm.n // plan.base_n)
    total = gemm.batch * across * sum(-(-rows // plan.base_m) for rows in gemm.rows)
    last_wave, cores = (total - 1) // plan.cores_used, plan.cores_used
    tail_tiles = (total - last_wave * cores) * (plan.tail != "none")
    # The tail is the end of the output in row-major order. The other tiles go band by band.
    tail = list(islice(_backwards(gemm, plan, band=1), tail_tiles))
    rest = islice((tile for tile in _backwards(gemm, plan, plan.band) if tile not in tail), MAX_DRAWN)
    main = [tile._replace(wave=(total - tail_tiles - i) // cores) for i, tile in enumerate(rest, 1)]
    regions = _joined(tail[::-1], gemm) if plan.tail == "retile" else tail[::-1]
    return main[::-1] + [piece for region in regions for piece in _cut(region._replace(wave=last_wave), plan)]


def _backwards(gemm: Gemm, plan: MatmulPlan, band: int) -> Iterator[Piece]:
    """From the last tile to the first, so that the end of a huge grid can be drawn without walking all of it."""
    starts = [0, *accumulate(gemm.rows)]
    for batch in reversed(range(gemm.batch)):
        for start, height in reversed(list(zip(starts, gemm.rows, strict=False))):
            for top in reversed(range(0, height, band * plan.base_m)):
                for column in reversed(range(0, gemm.n, plan.base_n)):
                    for row in reversed(range(top, min(height, top + band * plan.base_m), plan.base_m)):
                        sides = min(plan.base_m, height - row), min(plan.base_n, gemm.n - column)
                        yield Piece(batch * gemm.m + start + row, column, *sides, 0)


def _joined(tiles: list[Piece], gemm: Gemm) -> list[Piece]:
    """Tiles in row-major order as rectangles: the end of one row, and each batch's strip of whole rows."""
    strips: dict[int, Piece] = {}
    for tile in tiles:
        strips.setdefault(tile.row, tile._replace(columns=gemm.n - tile.column))
    regions: list[Piece] = []
    for strip in strips.values():
        if regions and regions[-1].column == 0 and strip.row % gemm.m:
            regions[-1] = regions[-1]._replace(rows=regions[-1].rows + strip.rows)
        else:
            regions.append(strip)
    return regions


def _cut(region: Piece, plan: MatmulPlan) -> Iterator[Piece]:
    for row in range(0, region.rows, plan.tail_m):
        for column in range(0, region.columns, plan.tail_n):
            sides = min(plan.tail_m, region.rows - row), min(plan.tail_n, region.columns - column)
            yield Piece(region.row + row, region.column + column, *sides, region.wave)


def _draw_tiles(figure: Any, axes: Any, gemm: Gemm, plan: MatmulPlan, cores: int) -> None:
    from matplotlib import colormaps
    from matplotlib.collections import PolyCollection
    from matplotlib.ticker import MaxNLocator

    drawn = pieces(gemm, plan)
    first_wave, last_wave = drawn[0].wave, drawn[-1].wave
    earlier, last = [p for p in drawn if p.wave < last_wave], [p for p in drawn if p.wave == last_wave]

    def outlines(some: list[Piece], **style: Any) -> Any:
        corners = [[(x, y), (x + w, y), (x + w, y + h), (x, y + h)] for y, x, h, w, _ in some]
        return axes.add_collection(PolyCollection(corners, linewidths=0.6 if len(drawn) < 1200 else 0.1, **style))

    if earlier:
        shades = colormaps["winter"].resampled(min(256, last_wave - first_wave))
        limits = (first_wave + 0.5, last_wave + 0.5)
        waves = outlines(earlier, array=[p.wave + 1 for p in earlier], cmap=shades, clim=limits, edgecolors="white")
        figure.colorbar(waves, ax=axes, label="wave", ticks=MaxNLocator(integer=True, min_n_ticks=1), pad=0.02)
    label = f"wave {last_wave + 1}, the last: {_last_wave(plan, len(last), cores)}"
    outlines(last, facecolors=_TAIL_COLOUR, edgecolors="black", hatch="///" * (plan.split_k > 1), label=label)
    stacked = f", {gemm.batch} batches" * (gemm.batch > 1) + f", {len(gemm.rows)} experts" * gemm.grouped
    axes.set(xlim=(min(p.column for p in drawn), gemm.n), xlabel="N", ylabel="M" + stacked)
    axes.set_ylim(gemm.batch * sum(gemm.rows), min(p.row for p in drawn))
    title = f"{plan.branch}, tile {plan.base_m} x {plan.base_n}"
    title += f", batch folded into {plan.fold.upper()}" * (plan.fold != "none")
    axes.set_title(title + " (the end of the grid)" * (len(drawn) >= MAX_DRAWN), fontsize=10)
    axes.legend(loc="upper left", bbox_to_anchor=(0, -0.11), frameon=False, fontsize=9)


def _last_wave(plan: MatmulPlan, count: int, cores: int) -> str:
    if plan.branch in ("iter_batch", "merge_batch"):
        return f"{count} batches, {plan.batch_l1} to a load"
    if plan.tail != "none":
        return f"{plan.tail} into {count} pieces of {plan.tail_m} x {plan.tail_n}, for {cores} cores"
    return f"{count} tiles" + f", each split {plan.split_k} ways along K," * (plan.split_k > 1) + f" for {cores} cores"


def _draw_pipes(axes: Any, result: Result) -> None:
    names = [name.upper() if name.startswith("mte") else name.capitalize() for name in result.pipes]
    colours = ["#d62728" if name == result.bound else "#9aa5b1" for name in result.pipes]
    axes.bar_label(
        axes.barh(names, list(result.pipes_us.values()), color=colours),
        fmt="{:,.2f}",
        label_type="edge",
        padding=3,
        fontsize=9,
    )
    axes.axvline(result.latency_us, color="black", label=f"whole call {result.latency_us:,.2f}")
    axes.axvline(result.floor_us, color="black", linestyle=":", label=f"floor {result.floor_us:,.2f}")
    axes.set(xlim=(0, 1.22 * (result.latency_us or 1)), xlabel="predicted us")
    axes.invert_yaxis()
    axes.set_title("pipelines, the slowest in red", fontsize=10)
    axes.legend(loc="upper left", bbox_to_anchor=(0, -0.11), ncols=2, frameon=False, fontsize=9)
