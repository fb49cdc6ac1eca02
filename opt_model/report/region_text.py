"""Regions in the terminal: attention's blocks, a sweep over head dims, and `fit`."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict
from textwrap import wrap
from typing import cast

import numpy as np

from opt_model.attention.region import BlockRegion
from opt_model.fitting import Fitted
from opt_model.layouts.allocation import Rule
from opt_model.layouts.region import Region
from opt_model.report.lines import columns, paragraphs
from opt_model.report.text import WIDTH
from opt_model.result import Result, Violation

# For each pipeline that can bound a block: its mark in the grid, and its words.
BOUNDS = {
    "cube": ("#", "Cube-bound"),
    "mte2": ("L", "bound by loading (MTE2)"),
    "mte1": ("1", "bound by MTE1"),
    "fixpipe": ("F", "bound by Fixpipe"),
    "vector": ("V", "bound by Vector"),
    "mte3": ("3", "bound by MTE3"),
    "buffers": ("b", "stalls for a free buffer"),
}
_MAX_CELLS = 32


def rule_words(rule: Rule) -> str:
    if rule.used is None:
        return rule.text
    is_memory = rule.name == f"{rule.text.lower()}_capacity"
    return f"must fit the {rule.capacity:,} B of {rule.text} (chip limit)" if is_memory else f"must fit {rule.text}"


def region_title(best: Result) -> str:
    problem = best.problem.to_dict()
    dims = problem["head_dim"] if problem["v_dim"] == problem["head_dim"] else "{head_dim}/{v_dim}".format(**problem)
    return f"Blocks that fit at head dim {dims}, {setting(best)}"


def setting(best: Result) -> str:
    return "{dtype}, layout {buffer_layout}, on {chip}".format(**best.problem.to_dict(), chip=best.chip.name)


def render_region(region: BlockRegion, best: Result) -> str:
    if not region.fits.any():
        return paragraphs([region_title(best)], ["No block fits:", *_rules(region.blocking_rules)])
    optimum = best.plan and (best.plan.block_m, best.plan.block_n)
    present = set(region.bounds[region.fits].tolist())
    key = [f"{mark} {words}" for name, (mark, words) in BOUNDS.items() if name in present]
    summary = [
        f"{region.fits.sum()} blocks fit. {len(region.cube_bound)} are Cube-bound, predicted with K and V in L2.",
        *([f"* the optimum, {optimum}, for {best.problem.describe()[0]}"] if optimum else []),
        *wrap(";  ".join([*key, ". does not fit"]), WIDTH),
    ]
    grid = _grid(region, lambda i, j: BOUNDS[region.bounds[i, j]][0], optimum)
    return paragraphs([region_title(best)], summary, grid, _growth(region), _constraints(region))


def render_sweep(regions: Sequence[tuple[BlockRegion, Result]]) -> str:
    rows = [("head dim", "fit", "Cube-bound", "optimum", "largest M at N=128", "then limited by")]
    for region, best in regions:
        edge = next(edge for edge in region.edges(0) if edge.at == 128)
        reasons = edge.limited_by if region.fits.any() else [rule.name for rule in region.blocking_rules]
        optimum = f"{best.plan.block_m} x {best.plan.block_n}" if best.plan else "-"
        counts = str(region.fits.sum()), str(len(region.cube_bound))
        rows.append(
            (str(best.problem.to_dict()["head_dim"]), *counts, optimum, str(edge.largest or "-"), ", ".join(reasons))
        )
    tests: dict[str, Callable[[BlockRegion], bool]] = {
        "The block (128, 128) does not fit": lambda region: (128, 128) not in region.feasible,
        "No block is Cube-bound": lambda region: not region.cube_bound,
        "No block fits": lambda region: not region.fits.any(),
    }
    findings = [
        f"{words} at head dim {_runs([row[0] for row in rows[1:]], failing)}."
        for words, test in tests.items()
        if any(failing := [test(region) for region, _ in regions])
    ]
    return paragraphs(
        [f"Blocks that fit at each head dim, {setting(regions[0][1])}"], columns(rows, ">>>>><"), findings
    )


def render_fit(fitted: Fitted) -> str:
    result, region = fitted.result, fitted.region
    title = [f"{fitted.problem.describe()[0]} on {result.chip.name}"]
    values = _assigned(fitted.values.items())
    if result.plan is None:
        verdict = [
            "infeasible: " + (f"nothing fits with {_assigned(result.pins.items())}" if result.pins else "nothing fits")
        ]
        verdict += [f"  {_violation(each)}" for each in result.conflict]
        verdict += ["", *fitted.advice.lines()] if fitted.advice else []
    elif not fitted.values:
        verdict = ["it fits"]
    else:
        bound = f"no values give more than {fitted.upper_bound:,}"
        proof = (
            "proved: no values give more"
            if result.status == "optimal"
            else f"time ran out (see --time-limit); proved: {bound}"
        )
        verdict = [f"{result.status}: {values}", f"  {fitted.problem.quantity} = {fitted.quantity:,}; {proof}"]
    steps = [
        f"  {name}={value}: " + ("; ".join(map(_violation, broken)) or "fits, but gives no more or is fixed")
        for name, (value, broken) in fitted.next_steps.items()
    ]
    ranked = [(_assigned(asdict(each.plan).items()), f"{-(each.cycles or 0):,}") for each in result.top]
    sections = [title, verdict, _slots(fitted, values), steps and ["One step more", *steps]]
    sections.append(columns([("Top", fitted.problem.quantity), *ranked], "<>") if ranked else [])
    if region and region.fits.any():
        sections += [_fit_region(fitted, region), _constraints(region)]
    return paragraphs(*sections)


def _fit_region(fitted: Fitted, region: Region) -> list[str]:
    first, second = region.axes
    others = _assigned(list(fitted.values.items())[2:])
    heading = "Region" + f", with {others}" * bool(others) + ", at some of its values" * (not fitted.region_is_whole)
    if not second.name:
        return [
            f"{heading}: {first.name} = {_runs([str(value) for value in first.values], region.fits[:, 0].tolist())}"
        ]
    best = fitted.result.plan and (fitted.values[first.name], fitted.values[second.name])
    return [
        f"{heading}:  # fits;  * the best;  . does not fit",
        *_grid(region, lambda i, j: "#", best),
        "",
        *_growth(region),
    ]


def _slots(fitted: Fitted, values: str) -> list[str]:
    rows = [(f"Buffers at {values}" if values else "Buffers", "slots", "B each", "B", "")]
    for memory, (used, capacity) in fitted.allocation.memories.items():
        inside = [each for each in fitted.allocation.buffers if each.buffer.memory == memory]
        if inside:
            share = f"{cast(int, used) / cast(int, capacity):.0%} of {capacity:,}"
            rows.append((memory.upper(), "", "", f"{used:,}", share))
        for buffer, slots, size, shares in inside:
            group = f"shares {buffer.group}" if shares else ""
            rows.append((f"  {buffer.name}", str(slots), f"{size:,}", f"{slots * size:,}", group))
    return columns(rows, "<>>><")


def _grid(region: Region, mark: Callable[[int, int], str], optimum: tuple[int, int] | None) -> list[str]:
    """The first axis runs down the page. Both end one step past what fits."""
    down, across = region.axes
    rows, cells = (_shown(region, direction, optimum) for direction in (0, 1))
    width = len(str(across.values[cells[-1]])) + 1
    pitch = 2 if len(cells) > 12 else width
    ruler = "".join(f"{across.values[j]:<{-(-width // pitch) * pitch}}" for j in cells[:: -(-width // pitch)])
    edges = region.edges(1)
    table = [(down.name, across.name, f"a larger {across.name} breaks"), ("", ruler.rstrip(), "")]
    for i in rows:
        marks = [
            "*" if (down.values[i], across.values[j]) == optimum else mark(i, j) if region.fits[i, j] else "."
            for j in cells
        ]
        line = "".join(each.ljust(pitch) for each in marks).rstrip()
        table.append((str(down.values[i]), line, ", ".join(edges[i].limited_by)))
    return columns(table, "><<")


def _shown(region: Region, direction: int, optimum: tuple[int, int] | None) -> list[int]:
    values = region.axes[direction].values
    count = min(len(values), int(np.flatnonzero(region.fits.any(axis=1 - direction))[-1]) + 2)
    stride = -(-count // _MAX_CELLS)
    anchor = values.index(optimum[direction]) if optimum and optimum[direction] in values else 0
    return list(range(anchor % stride, count, stride))


def _growth(region: Region) -> list[str]:
    """What ends each column, with neighbours that end for the same reasons on one line."""
    down, across = region.axes
    runs: list[tuple[tuple[str, ...], list[int], list[int]]] = []
    for edge in region.edges(0):
        if edge.largest is None:
            continue
        if not runs or runs[-1][0] != edge.limited_by:
            runs.append((edge.limited_by, [], []))
        runs[-1][1].append(edge.at)
        runs[-1][2].append(edge.largest)
    rows = [(_span(at), _span(largest), ", ".join(names) or "(the end of the range)") for names, at, largest in runs]
    return columns([(f"At {across.name}", f"largest {down.name}", "a larger one breaks"), *rows[:_MAX_CELLS]], "<<<")


def _constraints(region: Region) -> list[str]:
    return ["Constraints", *_rules(region.broken_rules)] if region.broken_rules else []


def _rules(rules: Iterable[Rule]) -> list[str]:
    return columns([("  " + rule.name, rule_words(rule)) for rule in rules], "<<")


def _violation(violation: Violation) -> str:
    bits = "" if violation.over_bytes is None else f" ({8 * violation.over_bytes:,} bits)"
    return f"{violation.message}{bits} [{violation.name}]"


def _assigned(pairs: Iterable[tuple[str, object]]) -> str:
    return " ".join(f"{name}={value}" for name, value in pairs)


def _span(values: Sequence[object]) -> str:
    return str(values[0]) if values[0] == values[-1] else f"{values[0]} to {values[-1]}"


def _runs(labels: Sequence[str], chosen: Sequence[bool]) -> str:
    turns = np.flatnonzero(np.diff([False, *chosen, False])).tolist()
    return ", ".join(_span(labels[start:end]) for start, end in zip(turns[::2], turns[1::2], strict=True))
