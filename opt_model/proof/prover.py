"""Branch and bound on intervals, over all the branches of a problem."""

from collections.abc import Sequence
from math import inf
from time import monotonic
from typing import NamedTuple

import numpy as np

from opt_model.algebra import Model, Point
from opt_model.algebra.boxes import hull
from opt_model.algebra.intervals import Span
from opt_model.proof.tree import Boxes, Tree, joined

# A pass has a fixed cost of several hundred boxes, so small ones are filled up by halving more than once.
PASS_BOXES = 768
STEP_BOXES = 1024
BEAM_BOXES = 48
MAX_NODES = 1 << 26  # of all trees: what a certificate can hold, at under 3 bytes of memory each
_NODES_FOR_A_FIRST_POINT = 1 << 21  # the deadline waits this long, so that there is a plan to give


class Incumbent(NamedTuple):
    cost: int
    branch: int
    point: Point


class Prover:
    """Keeps, for each branch, the boxes that could still hold a better point than the best one known."""

    def __init__(self, models: Sequence[Model], deadline: float = inf) -> None:
        self.trees = [Tree(model) for model in models]
        self.best: Incumbent | None = None
        self._deadline = deadline
        self._order = sorted(range(len(models)), key=lambda branch: self.trees[branch].root_bound)
        self._open = [[] if tree.model.ruled_out else [tree.root()] for tree in self.trees]
        self._tied: list[list[Boxes]] = [[] for _ in models]  # closed, but may hold a point as good as the best

    @property
    def cutoff(self) -> float:
        return inf if self.best is None else self.best.cost

    def presearch(self) -> None:
        """In each branch, follow only the boxes of lowest bound, for a cost to beat. It may find nothing."""
        for branch in self._order:
            known = self.best
            while self.best is known and not self._spent() and self._step(branch, BEAM_BOXES, gather=False):
                pass
            if self.best is not known:
                self._focus()

    def prune_rivals(self) -> None:
        """Close every branch but the one that holds the best point. A rival that takes the lead is left open."""
        while self.best and (rivals := [i for i in self._order if self._open[i] and i != self.best.branch]):
            while self.best.branch != rivals[0] and self._open[rivals[0]]:
                if self._spent():
                    return
                self._step(rivals[0], STEP_BOXES)

    def close(self, best: Incumbent | None = None) -> bool:
        """Prove `best`, or else the best point known, to be optimal. A better point takes its place.

        Returns whether the proof closed before the deadline and the limit on its size.
        """
        if best and best != self.best:
            self.best = best
            self._focus()
        for branch in self._order:
            while self._open[branch] and not self._spent():
                self._step(branch, STEP_BOXES)
        return self.lower_bound() >= self.cutoff

    def domains(self, branch: int, at_most: float) -> dict[str, Span] | None:
        """Ranges that hold the branch's points of cost `at_most`, itself no more than the cutoff; None if none."""
        parts = [boxes.below(at_most + 1) for boxes in self._open[branch] + self._tied[branch]]
        if not any(boxes.size for boxes in parts):
            return None
        return hull(self.trees[branch].leaves, joined(parts).ends)

    def lower_bound(self) -> float:
        return min([self.cutoff, *(int(boxes.bounds.min()) for stack in self._open for boxes in stack)])

    def _spent(self) -> bool:
        nodes = sum(tree.size for tree in self.trees)
        may_stop = self.best is not None or nodes > _NODES_FOR_A_FIRST_POINT
        return nodes > MAX_NODES or (may_stop and monotonic() > self._deadline)

    def _focus(self) -> None:
        if self.best:
            self.trees[self.best.branch].weigh_at(self.best.point)

    def _step(self, branch: int, most: int, gather: bool = True) -> bool:
        """One pass over at most `most` boxes. Returns whether it left any of them open."""
        if (boxes := self._next(branch, most, gather)) is None:
            return False
        tree = self.trees[branch]
        found, points = tree.refine(boxes, PASS_BOXES)
        if len(points):
            cheapest = points[found.bounds[points].argmin()]
            if found.bounds[cheapest] < self.cutoff:
                self.best = Incumbent(int(found.bounds[cheapest]), branch, tree.point_of(found.ends[cheapest]))
        if (found := self._still_open(branch, found)).size:
            self._open[branch].append(found)
        return found.size > 0

    def _next(self, branch: int, most: int, gather: bool) -> Boxes | None:
        """The lowest of the newest open boxes. Going depth first keeps the stack short."""
        stack, parts = self._open[branch], list[Boxes]()
        while stack and sum(boxes.size for boxes in parts) < (most if gather else 1):
            if (boxes := self._still_open(branch, stack.pop())).size:
                parts.append(boxes)
        if not parts:
            return None
        boxes = joined(parts)
        if boxes.size <= most:
            return boxes
        order = np.argsort(boxes.bounds, kind="stable")
        stack.append(boxes.take(order[most:]))
        return boxes.take(order[:most])

    def _still_open(self, branch: int, boxes: Boxes) -> Boxes:
        if self.best is None:
            return boxes
        if len(tied := (boxes.bounds == self.best.cost).nonzero()[0]):
            earlier = [each.below(self.best.cost + 1) for each in self._tied[branch]]
            self._tied[branch] = [joined([boxes.take(tied), *earlier]).merged()]
        return boxes.below(self.best.cost)
