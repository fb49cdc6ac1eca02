"""One algebra of integer expressions. Models are written in it; the solver, the prover and SymPy read it."""

from opt_model.algebra.evaluate import evaluate
from opt_model.algebra.expr import Expr, Graph, Rate, Term
from opt_model.algebra.functions import (
    both,
    ceil_div,
    either,
    equal,
    implies,
    lookup,
    maximum,
    minimum,
    over,
    padding,
    round_up,
    select,
    share_of,
)
from opt_model.algebra.model import Constraint, Model, Pins, Point, UpTo

__all__ = [
    "Constraint",
    "Expr",
    "Graph",
    "Model",
    "Pins",
    "Point",
    "Rate",
    "Term",
    "UpTo",
    "both",
    "ceil_div",
    "either",
    "equal",
    "evaluate",
    "implies",
    "lookup",
    "maximum",
    "minimum",
    "over",
    "padding",
    "round_up",
    "select",
    "share_of",
]
