"""Many small graphs, evaluated together at many values of their leaves."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from opt_model.algebra import Expr, Term
from opt_model.algebra.evaluate import Operations
from opt_model.algebra.expr import reachable

Floats = NDArray[np.float64]

# A division that is left in a symbolic graph is by a rate. Its rounding is one cycle, and would hide the slope.
_RELAXED: Operations = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "floor_div": np.divide,
    "ceil_div": np.divide,
    "ratio": np.divide,
    "min": np.minimum,
    "max": np.maximum,
    "le": np.less_equal,
    "select": np.where,
}


class Tape:
    """Terms of one symbolic graph. All nodes of one depth and operation take one NumPy call."""

    def __init__(self, terms: Sequence[Term], leaves: Sequence[str]) -> None:
        depth: dict[Term, int] = {}
        groups: dict[tuple[int, str], list[Expr]] = defaultdict(list)
        slots: dict[Term, int] = {}
        for node in reachable(terms):
            if node.args:
                depth[node] = 1 + max([depth.get(arg, 0) for arg in node.args])
                groups[depth[node], node.op].append(node)
            else:
                slots[node] = leaves.index(node.name)
        operands = [*terms, *(arg for node in depth if isinstance(node, Expr) for arg in node.args)]
        constants = list({operand for operand in operands if not isinstance(operand, Expr)})
        slots |= {constant: len(leaves) + i for i, constant in enumerate(constants)}
        self._constants = np.array(constants, dtype=float)[:, None]
        self._size = len(leaves) + len(constants)
        self._steps = []
        for (_, op), nodes in sorted(groups.items()):
            sources = np.array([[slots[arg] for arg in node.args] for node in nodes]).T
            self._steps.append((_RELAXED[op], sources, slice(self._size, self._size + len(nodes))))
            slots |= {node: self._size + i for i, node in enumerate(nodes)}
            self._size += len(nodes)
        self._results = np.array([slots[term] for term in terms])

    def __call__(self, points: Floats) -> Floats:
        """From a row for each leaf to a row for each term. Each column is one point."""
        values = np.empty((self._size, points.shape[1]))
        values[: len(points)] = points
        values[len(points) : len(points) + len(self._constants)] = self._constants
        for operation, sources, targets in self._steps:
            values[targets] = operation(*values.take(sources, axis=0))
        return values.take(self._results, axis=0)
