"""Reading a graph: at one point in exact integers, over NumPy arrays, or with another table of operations."""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from opt_model.algebra.expr import Expr, Term, reachable
from opt_model.algebra.intervals import RULES, Span

Operations = Mapping[str, Callable[..., Any]]


def _entries(table: Sequence[int], indices: Any) -> Any:
    import numpy as np  # only those who pass arrays pay for the import

    return np.array(table)[np.asarray(indices, np.int64)]


# Written with operators alone, so that they hold for Python integers and for arrays.
EXACT: Operations = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "floor_div": operator.floordiv,
    "ceil_div": lambda a, b: -(-a // b),
    "ratio": operator.truediv,
    "min": lambda a, b: b + (a < b) * (a - b),
    "max": lambda a, b: b + (a > b) * (a - b),
    "le": lambda a, b: (a <= b) * 1,
    "select": lambda flag, yes, no: no + flag * (yes - no),
    "lookup": lambda index, *table: table[index] if isinstance(index, int) else _entries(table, index),
}


def evaluate(terms: Sequence[Term], leaves: Mapping[str, Any], operations: Operations = EXACT) -> list[Any]:
    """The value of each term, given a value for each leaf by name. Arrays broadcast."""
    values: dict[Term, Any] = {}
    for node in reachable(terms):
        if node.args:
            values[node] = operations[node.op](*[values.get(arg, arg) for arg in node.args])
        else:
            values[node] = leaves[node.name]
    return [values.get(term, term) for term in terms]


def spans_over(nodes: Sequence[Expr], box: Mapping[str, Span]) -> dict[Term, Span]:
    """The range of each node when the leaves that `box` names stay inside it. Operands come before their users."""
    spans: dict[Term, Span] = {}
    for node in nodes:
        if node.args:
            spans[node] = RULES[node.op](*[spans.get(arg) or (arg, arg) for arg in node.args])
        else:
            spans[node] = box.get(node.name, node.span)
    return spans
