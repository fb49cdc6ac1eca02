"""The attention blocks that fit a layout, what bounds each, and advice on one that does not fit."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from opt_model.algebra import Graph, Pins, Term, evaluate, maximum, over
from opt_model.attention.call import Call
from opt_model.attention.design import FLAGS, LABELS, Design, is_open, laid_out, open_ranges
from opt_model.attention.latency import shared_rates
from opt_model.attention.model import check_chip
from opt_model.attention.pipes import core_pipes, kv_bytes
from opt_model.attention.plan import MAX_BLOCK
from opt_model.attention.work import Blocking, block_work
from opt_model.hardware import Chip
from opt_model.hardware.costs import FRACTAL
from opt_model.layouts.advice import LIFT, Advice, smallest_change
from opt_model.layouts.allocation import Allocation
from opt_model.layouts.layout import Layout, shipped
from opt_model.layouts.region import Axis, Region

SIDES = range(FRACTAL, MAX_BLOCK + 1, FRACTAL)
_AXES = Axis("block_m", SIDES, range(1, MAX_BLOCK + 1)), Axis("block_n", SIDES, range(1, MAX_BLOCK + 1))


@dataclass(frozen=True)
class BlockRegion(Region):
    """`bounds` names each block's slowest pipeline in a long row block whose K and V are in L2."""

    bounds: NDArray[np.str_]

    @property
    def cube_bound(self) -> list[tuple[int, int]]:
        return self.points(self.fits & (self.bounds == "cube"))

    def to_dict(self) -> dict[str, Any]:
        cube_bound = [list(block) for block in self.cube_bound]
        return super().to_dict() | {"bounds": self.bounds[self.fits].tolist(), "cube_bound": cube_bound}


def block_region(call: Call, layout: Layout, chip: Chip) -> BlockRegion:
    check_chip(call, chip)
    region = _fitting(call, layout, chip, {})
    return BlockRegion(region.axes, region.rules, _bounds(call, layout, chip))


def block_advice(call: Call, layout: Layout, chip: Chip, pins: Pins) -> Advice | None:
    """None if a block with the pinned sides fits, because then something else is wrong."""
    sides = {axis.name: int(pins[axis.name]) for axis in _AXES if axis.name in pins}
    region = _fitting(call, layout, chip, pins)
    if _admits(region, sides):
        return None
    nearest = region.nearest(sides) if sides else ()
    if not all(side in SIDES for side in sides.values()):
        return Advice(nearest)
    possible = _admits(_fitting(call, shipped("auto"), chip, {}), sides)
    if is_open(layout):
        return Advice(nearest, ("leave the pipeline's fields to the solver",) * possible)
    note = f"The auto layout {'admits' if possible else 'does not admit'} it."
    if not sides:
        return Advice(nearest, note=note)
    # A side that is left free is taken at its least.
    m, n = (sides.get(axis.name, FRACTAL) for axis in _AXES)
    changes = smallest_change(layout, _leanest(call, layout, chip, m, n, pins))
    # A limit cannot be lifted if it stands for room that the chip does not have.
    return Advice(nearest, changes if possible or not any(each.startswith(LIFT) for each in changes) else (), note)


def _admits(region: Region, sides: Mapping[str, int]) -> bool:
    return any((m, n) == (sides.get("block_m", m), sides.get("block_n", n)) for m, n in region.feasible)


def _leanest(call: Call, layout: Layout, chip: Chip, m: Term, n: Term, pins: Pins) -> Allocation:
    """An open layout admits a block if it does so with the choices that take the least room."""
    entries: dict[str, Term] = {}
    if is_open(layout):
        pinned = {
            name: LABELS.index(str(pins[name])) if name in FLAGS else int(pins[name])
            for name in open_ranges(call)
            if name in pins
        }
        entries = {name: pinned.get(name, lean) for name, (lean, _) in open_ranges(call).items()}
        if "share_results" not in pinned:  # one ring has one count, so a pinned count may be cheaper apart
            entries["share_results"] = int(entries["score_buffers"] == entries["pv_buffers"])
        elif pinned["share_results"]:
            ring = maximum(entries["score_buffers"], entries["pv_buffers"])
            entries |= {name: pinned.get(name, ring) for name in ("score_buffers", "pv_buffers")}
        if entries["keep_k"] and "kv_buffers" not in pinned:
            entries["kv_buffers"] = entries["p_buffers"]
    return laid_out(call, layout, chip, m, n, entries)[1]


def _fitting(call: Call, layout: Layout, chip: Chip, pins: Pins) -> Region:
    return Region.of(lambda sides: _leanest(call, layout, chip, sides["block_m"], sides["block_n"], pins), _AXES)


def _bounds(call: Call, layout: Layout, chip: Chip) -> NDArray[np.str_]:
    """An open layout gets the best choices that fit, and as many slots as keep its slowest unit busy."""
    graph = Graph()
    m, n = (graph.leaf(axis.name, (SIDES[0], SIDES[-1])) for axis in _AXES)
    ranges = {name: (min(ends), max(ends)) for name, ends in open_ranges(call).items()} if is_open(layout) else {}
    design, allocation = laid_out(call, layout, chip, m, n, {name: graph.leaf(name, ranges[name]) for name in ranges})
    units, holds = _steady_state(call, chip, m, n, design)

    structural = [name for name in ("keep_k", "share_results", "v_split") if name in ranges]
    kinds = np.array(list(product(*(range(ranges[name][0], ranges[name][1] + 1) for name in structural))))
    leaves: dict[str, Any] = {name: least for name, (least, _) in ranges.items()}
    leaves |= {name: kinds[:, i, None, None] for i, name in enumerate(structural)}
    leaves |= {"block_m": np.array(SIDES)[:, None], "block_n": np.array(SIDES)[None, :]}
    shape = len(kinds), len(SIDES), len(SIDES)
    values = [np.broadcast_to(each, shape) for each in evaluate([*units.values(), *holds.values()], leaves)]
    times, held = np.stack(values[: len(units)]), dict(zip(holds, values[len(units) :], strict=True))
    slowest = times.max(axis=0)

    if ranges:
        leaves |= {name: np.clip(-(-held[name] // slowest), *ranges[name]) for name in holds}
        leaves["pv_buffers"] = np.where(leaves["share_results"], leaves["score_buffers"], leaves["pv_buffers"])
    keeps_up = np.ones(shape, bool)
    for cycles, slots in zip(held.values(), evaluate([getattr(design, name) for name in holds], leaves), strict=True):
        keeps_up &= cycles <= slots * slowest
    for flag in evaluate([rule.holds for rule in allocation.rules], leaves):
        keeps_up &= flag == 1
    # Among the choices that keep up: a Cube-bound one if there is one, and otherwise the fastest.
    unit = times.argmax(axis=0)
    best = np.where(keeps_up, slowest * (unit > 0), np.iinfo(np.int64).max).argmin(axis=0)[None]
    chosen = np.take_along_axis(np.where(keeps_up, unit, len(units)), best, axis=0)[0]
    return np.asarray(np.array([*units, "buffers"])[chosen])


def _steady_state(
    call: Call, chip: Chip, m: Term, n: Term, design: Design
) -> tuple[Mapping[str, Term], Mapping[str, Term]]:
    """Each unit's cycles for one block, Cube first, and each ring's hold. All cores read from L2 at once."""
    pipes = core_pipes(call, chip, Blocking(m, n), design, block_work(call, m, n), 0)
    shared = over(kv_bytes(call, n, design.keep_k) + pipes.relayed_bytes, shared_rates(chip)[0] / chip.cores)
    return pipes.units | {"mte2": maximum(pipes.units["mte2"], shared)}, pipes.holds
