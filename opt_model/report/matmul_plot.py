"""A matmul's plan as a picture: its tiles coloured by wave, and its pipelines as bars."""

from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from opt_model.errors import InputError
from opt_model.files import StrPath
from opt_model.matmul.gemm import Gemm
from opt_model.matmul.plan import MatmulPlan
from opt_model.matmul.replay.order import tail_of, waves_of
from opt_model.report.exports.launch import launched
from opt_model.report.figures import literal, new_figure, plot_format, save_figure
from opt_model.result import Result

MAX_DRAWN = 100_000
_WHOLE_BATCHES = ("iter_batch", "merge_batch")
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
    gemm = launched(result)
    if (count := result.counts.get("tiles", gemm.batch)) <= MAX_DRAWN:
        _draw_tiles(figure, tiles, gemm, result.plan, result.chip.cores)
    else:
        tiles.text(0.5, 0.5, f"{count:,} tiles are too many to draw", ha="center")
        tiles.set_axis_off()
    _draw_pipes(bars, result)
    save_figure(figure, path)


def pieces(gemm: Gemm, plan: MatmulPlan) -> list[Piece]:
    """The output's tiles, wave by wave, with the last wave as it is really cut."""
    if plan.branch in _WHOLE_BATCHES:  # each core has a run of batches, and a wave is one load of each core
        ends = [core * gemm.batch // plan.cores_used for core in range(plan.cores_used + 1)]
        loads = sorted(((i - start) // plan.batch_l1, i) for start, end in pairwise(ends) for i in range(start, end))
        return [Piece(batch * gemm.m, 0, gemm.m, gemm.n, wave) for wave, batch in loads]
    products = [range(*ends) for ends in pairwise([0, *accumulate(gemm.rows * gemm.batch)])]
    *earlier, last = waves_of(plan, products, range(gemm.n), gemm.grouped)
    return [
        Piece(tile.rows.start, tile.columns.start, len(tile.rows), len(tile.columns), number)
        for number, wave in enumerate([*earlier, tail_of(plan, last, range(gemm.n))])
        for tile in wave
    ]


def _draw_tiles(figure: Any, axes: Any, gemm: Gemm, plan: MatmulPlan, cores: int) -> None:
    from matplotlib import colormaps
    from matplotlib.collections import PolyCollection
    from matplotlib.colors import ListedColormap
    from matplotlib.ticker import MaxNLocator

    drawn = pieces(gemm, plan)
    last_wave, crowded = drawn[-1].wave, len(drawn) > 1200
    earlier, last = [p for p in drawn if p.wave < last_wave], [p for p in drawn if p.wave == last_wave]

    def outlines(some: list[Piece], **style: Any) -> Any:
        corners = [[(x, y), (x + w, y), (x + w, y + h), (x, y + h)] for y, x, h, w, _ in some]
        return axes.add_collection(
            PolyCollection(corners, linewidths=0 if crowded else 0.6, rasterized=crowded, **style)
        )

    if earlier:
        shades = ListedColormap(colormaps["GnBu"](np.linspace(0.35, 0.95, min(256, last_wave))))
        limits = (0.5, last_wave + 0.5)
        waves = outlines(earlier, array=[p.wave + 1 for p in earlier], cmap=shades, clim=limits, edgecolors="white")
        figure.colorbar(waves, ax=axes, label="wave", ticks=MaxNLocator(integer=True, min_n_ticks=1), pad=0.02)
    label = f"wave {last_wave + 1}, the last: {_last_wave(plan, len(last), cores)}"
    outlines(last, facecolors=_TAIL_COLOUR, edgecolors="black", hatch="///" * (plan.split_k > 1), label=label)
    stacked = f", {gemm.batch} batches" * (gemm.batch > 1) + f", {len(gemm.rows)} experts" * gemm.grouped
    axes.set(xlim=(0, gemm.n), xlabel="N", ylabel="M" + stacked)
    axes.set_ylim(gemm.batch * sum(gemm.rows), 0)
    title = f"{plan.branch}, tile {plan.base_m} x {plan.base_n}"
    title += f", batch folded into {plan.fold.upper()}" * (plan.fold != "none")
    axes.set_title(title, fontsize=10)
    axes.legend(loc="upper left", bbox_to_anchor=(0, -0.11), frameon=False, fontsize=9)


def _last_wave(plan: MatmulPlan, count: int, cores: int) -> str:
    if plan.branch in _WHOLE_BATCHES:
        return f"{count} batches, {plan.batch_l1} to a load"
    if plan.tail != "none":
        return f"{plan.tail} into {count} pieces of {plan.tail_m} x {plan.tail_n}, for {cores} cores"
    return f"{count} tiles" + f", each split {plan.split_k} ways along K," * (plan.split_k > 1) + f" for {cores} cores"


def _draw_pipes(axes: Any, result: Result) -> None:
    names = [
        f"{name.upper() if name.startswith('mte') else name.capitalize()}\n{us:,.2f}"
        for name, us in result.pipes_us.items()
    ]
    colours = ["#c44e52" if name == result.bound else "#9aa5b1" for name in result.pipes]
    axes.barh(names, list(result.pipes_us.values()), color=colours)
    axes.axvline(result.latency_us, color="black", label=f"whole call {result.latency_us:,.2f}")
    axes.axvline(result.floor_us, color="black", linestyle=":", label=f"floor {result.floor_us:,.2f}")
    axes.set(xlim=(0, 1.04 * (result.latency_us or 1)), xlabel="predicted us")
    axes.invert_yaxis()
    axes.set_title("pipelines, the slowest in red", fontsize=10)
    axes.legend(loc="upper left", bbox_to_anchor=(0, -0.11), ncols=2, frameon=False, fontsize=9)
