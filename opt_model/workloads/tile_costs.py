"""One problem's least cycles on each of many tile configurations.

A pinned solve for each would take minutes over a workload. Here each branch is built once with the tile left free,
and one interval search runs over a root box for each configuration, with an incumbent for each.
"""

from collections.abc import Sequence

import numpy as np

from opt_model.algebra import Model, Pins, UpTo, both, equal, evaluate
from opt_model.algebra.boxes import LOWER, UPPER, BoxProgram, Ints
from opt_model.hardware import Chip
from opt_model.problem import Problem

_NONE = np.iinfo(np.int64).max
_PASS_BOXES = 2048


def tile_cycles(
    problem: Problem, chip: Chip, pins: Pins, target: str | None, fields: Sequence[str], tiles: Sequence[Sequence[int]]
) -> list[int | None]:
    """For each tile, the cycles of a solve with `fields` pinned to its values; None where that is infeasible."""
    wanted = np.array(tiles, np.int64)
    limits = {name: UpTo(int(column.max())) for name, column in zip(fields, wanted.T, strict=True)}
    best = np.full(len(tiles), _NONE)
    for model in problem.models(chip, {**pins, **limits}, target):
        if not model.ruled_out:
            _Search(model, fields, wanted, best).run()
    return [None if cycles == _NONE else cycles for cycles in best.tolist()]


class _Search:
    """Lowers `best` to one branch's optimum on each tile. A box is a row of lower ends, upper ends and its tile."""

    def __init__(self, model: Model, fields: Sequence[str], wanted: Ints, best: Ints) -> None:
        self.best = best
        leaves = [variable.leaf for variable in model.variables]
        flags = [constraint.holds for constraint in model.constraints]
        spans = {leaf.name: [np.full(len(wanted), end) for end in leaf.span] for leaf in leaves}
        for name, values in zip(fields, wanted.T, strict=True):
            term = model.fields[name].term
            if name in spans:  # the field is this variable times its step
                step = evaluate([term], {name: 1})[0]
                spans[name] = [np.clip(values // step, *spans[name])] * 2
            leaves.append(model.graph.leaf(f"wanted_{name}", (0, int(values.max()) + 1)))
            spans[leaves[-1].name] = [values] * 2
            flags.append(equal(term, leaves[-1]))
        self.program = BoxProgram(leaves, [(model.cost, LOWER), (both(1, *flags), UPPER)])
        read = set(self.program.nodes)
        self.weights = np.array([each.weight * (each.leaf in read) for each in model.variables] + [0.0] * len(fields))
        self.large_first = np.array([each.large_first for each in model.variables] + [False] * len(fields))
        ends = [spans[leaf.name][end] for end in (LOWER, UPPER) for leaf in leaves]
        self.roots = np.stack([*ends, np.arange(len(wanted))], axis=1)

    def run(self) -> None:
        stack = [self._open(self.roots)]
        self._dive(stack[0][0])
        while stack:
            boxes, bounds = stack.pop()
            while stack and len(boxes) < _PASS_BOXES // 2:
                boxes, bounds = map(np.concatenate, zip((boxes, bounds), stack.pop(), strict=True))
            alive = np.flatnonzero(bounds < self.best[boxes[:, -1]])
            if len(alive) > _PASS_BOXES:
                alive = alive[np.argsort(bounds[alive] / self.best[boxes[alive, -1]], kind="stable")]
                stack.append((boxes[alive[_PASS_BOXES:]], bounds[alive[_PASS_BOXES:]]))
            if len(alive):
                stack.append(self._open(self._halved(boxes[alive[:_PASS_BOXES]])))

    def _dive(self, boxes: Ints) -> None:
        """Follow each tile's box of lowest bound down to a point, for a cost to beat."""
        while len(boxes):
            boxes, bounds = self._open(self._halved(boxes))
            order = np.lexsort((bounds, boxes[:, -1]))
            boxes = boxes[order[np.unique(boxes[order, -1], return_index=True)[1]]]

    def _open(self, boxes: Ints) -> tuple[Ints, Ints]:
        """Bound the boxes, take the single points among them as incumbents, and return the rest that could win."""
        bounds, possible = self.program(boxes[:, :-1])
        tiles, is_point = boxes[:, -1], ~self._scores(boxes).any(axis=1)
        points = np.flatnonzero(is_point & (possible > 0))
        np.minimum.at(self.best, tiles[points], np.minimum(bounds[points], _NONE).astype(np.int64))
        kept = np.flatnonzero(~is_point & (possible > 0) & (bounds < self.best[tiles]))
        return boxes[kept], bounds[kept].astype(np.int64)

    def _scores(self, boxes: Ints) -> np.ndarray:
        count = len(self.weights)
        scores: np.ndarray = (boxes[:, count:-1] - boxes[:, :count]) * self.weights
        return scores

    def _halved(self, boxes: Ints) -> Ints:
        """Both halves of each box, the one that the model prefers first."""
        rows, lower = np.arange(len(boxes)), self._scores(boxes).argmax(axis=1)
        upper, large_first = lower + len(self.weights), self.large_first[lower]
        middle = (boxes[rows, lower] + boxes[rows, upper]) >> 1
        halves = np.repeat(boxes, 2, axis=0)
        halves[2 * rows + large_first, upper] = middle
        halves[2 * rows + ~large_first, lower] = middle + 1
        return halves
