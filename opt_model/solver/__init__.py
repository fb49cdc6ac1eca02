"""Finding the best point of a model with CP-SAT. This is the only package that imports OR-Tools."""

from opt_model.solver.search import Outcome, optimise

__all__ = ["Outcome", "optimise"]
