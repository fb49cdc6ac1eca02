"""A region as a figure: what fits, each constraint's boundary with its name, and the optimum."""

from collections.abc import Mapping, Sequence
from textwrap import fill
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from opt_model.attention.region import BlockRegion
from opt_model.errors import InputError
from opt_model.files import StrPath
from opt_model.fitting import Fitted
from opt_model.layouts.region import Flags, Region
from opt_model.report.figures import literal, new_figure, save_figure
from opt_model.report.region_text import BOUNDS, region_title, rule_words, setting
from opt_model.result import Result

_FILLS = {
    "cube": "#5cb87a",
    "mte2": "#bcd7f0",
    "mte1": "#c9e8e4",
    "fixpipe": "#f9e79f",
    "vector": "#dcc9ea",
    "mte3": "#f3c6d3",
    "buffers": "#e3c4b0",
}
_NO_FIT = "#f1f1f1"
_LINES = ("#b2182b", "#1f4e9c", "#7b3294", "#a65600", "#00707a", "#333333", "#c51b7d", "#4d6b00")
_MAX_BOUNDARIES = 12


def plot_region(region: BlockRegion, best: Result, path: StrPath) -> None:
    areas = {
        f"fits, {words}": (region.fits & (region.bounds == name), _FILLS[name]) for name, (_, words) in BOUNDS.items()
    }
    optimum = best.plan and (best.plan.block_m, best.plan.block_n)
    label = f"optimum for {best.problem.describe()[0].removeprefix('attention ')}"
    title = f"{region_title(best)}\nColour: the slowest pipeline, predicted with K and V in L2"
    _draw(region, areas, optimum, label, title, ("block_m (query rows)", "block_n (keys)"), path)


def plot_fit(fitted: Fitted, path: StrPath) -> None:
    if fitted.region is None or len(fitted.ranges) < 2:
        raise InputError("--plot draws the region of two variables, and this layout has fewer")
    first, second = (axis.name for axis in fitted.region.axes)
    best = fitted.result.plan and (fitted.values[first], fitted.values[second])
    title = literal(f"{fitted.problem.describe()[0]} on {fitted.result.chip.name}")
    areas = {"fits": (fitted.region.fits, _FILLS["cube"])}
    _draw(fitted.region, areas, best, f"the largest {fitted.problem.quantity}", title, (first, second), path)


def plot_sweep(regions: Sequence[tuple[BlockRegion, Result]], path: StrPath) -> None:
    figure = new_figure(9, 5)
    axes = figure.subplots()
    dims = [best.problem.to_dict()["head_dim"] for _, best in regions]
    edges = [{edge.at: edge.largest or 0 for edge in region.edges(0)} for region, _ in regions]
    for width, colour, size in zip(
        (16, 64, 128, 256), colormaps["viridis"]([0, 0.3, 0.6, 0.85]), (11, 9, 7, 4), strict=True
    ):
        axes.plot(
            dims, [each[width] for each in edges], "o-", color=colour, markersize=size, label=f"block_n = {width}"
        )
    title = f"How large a block fits: {setting(regions[0][1])}"
    axes.set(title=literal(title), xlabel="head dim", ylabel="largest block_m that fits (0: none)")
    axes.grid(alpha=0.3)
    axes.legend()
    save_figure(figure, path)


def _draw(
    region: Region,
    areas: Mapping[str, tuple[Flags, str]],
    optimum: tuple[int, int] | None,
    optimum_label: str,
    title: str,
    names: tuple[str, str],
    path: StrPath,
) -> None:
    """Positions count the steps of each axis, so that a range of powers of two is spread evenly."""
    figure = new_figure(11.5, 7)
    height, width = _window(region)
    axes = figure.subplots()
    picture = np.full((*region.fits.shape, 3), to_rgb(_NO_FIT))
    key: list[Any] = []
    for words, (cells, colour) in areas.items():
        picture[cells] = to_rgb(colour)
        key += [Patch(color=colour, label=words)] * bool(cells.any())
    key.append(Patch(facecolor=_NO_FIT, edgecolor="#bbbbbb", label="does not fit"))
    axes.imshow(picture, origin="lower", aspect="auto", interpolation="nearest")
    for axis, ruler, name, count in zip(region.axes, (axes.yaxis, axes.xaxis), names, (height, width), strict=True):
        ticks = range((stride := -(-count // 16)) - 1, count, stride)
        ruler.set_ticks(ticks, [str(axis.values[i]) for i in ticks])
        ruler.set_ticks(np.arange(count + 1) - 0.5 if count <= 64 else [], minor=True)
        ruler.set_label_text(name)
    axes.set(xlim=(-0.5, width - 0.5), ylim=(-0.5, height - 0.5))
    axes.grid(which="minor", color="white", linewidth=0.6)
    axes.tick_params(which="minor", length=0)

    taken = []
    if optimum:
        y, x = (float(axis.values.index(value)) for axis, value in zip(region.axes, optimum, strict=True))
        star: dict[str, Any] = {"marker": "*", "markersize": 17, "color": "gold", "markeredgecolor": "black"}
        key += axes.plot(x, y, linestyle="", zorder=6, label=fill(literal(f"{optimum}: {optimum_label}"), 46), **star)
        taken.append((x, y))
    key += _boundaries(axes, region, taken)
    if not region.fits.any():
        reasons = "\n".join(fill(literal(f"{rule.name}: {rule_words(rule)}"), 60) for rule in region.blocking_rules)
        box = {"facecolor": "white", "edgecolor": "#b2182b"}
        axes.text(0.5, 0.5, f"Nothing fits\n{reasons}", transform=axes.transAxes, ha="center", bbox=box, zorder=7)
    axes.set_title("\n".join(map(literal, title.split("\n"))), fontsize=11)
    figure.legend(handles=key, loc="outside right center", fontsize=9, frameon=False, labelspacing=0.9)
    save_figure(figure, path)


def _window(region: Region) -> tuple[int, int]:
    """Twice the extent of what fits."""
    if not region.fits.any():
        return len(region.axes[0].values), len(region.axes[1].values)
    height, width = np.minimum(2 * np.argwhere(region.fits).max(axis=0) + 4, region.fits.shape).tolist()
    return height, width


def _boundaries(axes: Axes, region: Region, taken: list[tuple[float, float]]) -> list[Line2D]:
    """Each line runs along the last cells that its rule allows. Solid is the chip's, dashed the implementation's."""
    height, width = _window(region)
    planes = zip(region.rules, region.holds[:, :height, :width], strict=True)
    crossing = [(rule, plane) for rule, plane in planes if plane.any() and not plane.all()]
    scale = np.array((width * 1.6, height * 0.7))  # a label is wider than it is tall
    key = []
    for number, (rule, plane) in enumerate(crossing[:_MAX_BOUNDARIES]):
        colour = _LINES[number % len(_LINES)]
        style: Any = "-" if rule.kind == "chip" else "--"
        # Rules that end at the same cells are set a little apart, so that each stays visible.
        apart = 0.05 * (number - (len(crossing[:_MAX_BOUNDARIES]) - 1) / 2)
        rising, level = np.argwhere(plane[:, 1:] != plane[:, :-1]), np.argwhere(plane[1:] != plane[:-1])
        upright = rising[:, None, ::-1] + [(0.5, -0.5), (0.5, 0.5)]
        flat = level[:, None, ::-1] + [(-0.5, 0.5), (0.5, 0.5)]
        segments = np.concatenate([upright, flat]) + apart
        for line in _chained(segments):
            axes.plot(*line.T, style, color=colour, linewidth=1.7, scalex=False, scaley=False)
        middles = segments.mean(axis=1)
        corners = [(x, y) for x in (-1, plane.shape[1]) for y in (-1, plane.shape[0])]
        room = np.linalg.norm((middles[:, None] - np.array(taken + corners)) / scale, axis=2).min(axis=1)
        margin = np.minimum(middles + 0.5, np.array(plane.shape[::-1]) - middles) / scale
        x, y = middles[np.minimum(room, 3 * margin.min(axis=1)).argmax()]
        taken.append((x, y))
        box = {"boxstyle": "round,pad=0.2", "facecolor": "white", "edgecolor": colour}
        axes.text(x, y, rule.name, color=colour, fontsize=9, ha="center", va="center", bbox=box, zorder=5)
        key.append(
            Line2D([], [], color=colour, linestyle=style, label=fill(literal(f"{rule.name}: {rule_words(rule)}"), 46))
        )
    return key


def _chained(segments: Any) -> list[Any]:
    """Segments joined end to end, so that a dashed line keeps its pattern."""
    onward: dict[tuple[float, ...], list[tuple[float, ...]]] = {}
    for start, end in (map(tuple, segment) for segment in segments.round(3).tolist()):
        onward.setdefault(start, []).append(end)
        onward.setdefault(end, []).append(start)
    lines = []
    for point in sorted(onward, key=lambda point: len(onward[point])):
        line = [point]
        while onward[line[-1]]:
            line.append(onward[line[-1]].pop())
            onward[line[-1]].remove(line[-2])
        lines += [np.array(line)] * (len(line) > 1)
    return lines
