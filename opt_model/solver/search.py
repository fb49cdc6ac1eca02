"""The path of every solve: bound and narrow with intervals, let CP-SAT find the plan, then close the proof."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf
from time import monotonic

from opt_model.algebra import Model, Point
from opt_model.errors import InputError
from opt_model.proof.certificate import Proof
from opt_model.proof.prover import MAX_NODES, Incumbent, Prover
from opt_model.solver import cpsat

_CPSAT_SECONDS = 0.8  # it cannot be interrupted, so this bounds the wait after Ctrl-C
_FIRST_CONFLICTS, _LAST_CONFLICTS = 80, 5000  # nine solves in ten need no more than the first


@dataclass(frozen=True)
class Outcome:
    model: Model | None  # the winning branch; None if no point is legal
    point: Point | None
    cost: int | None
    lower_bound: int | None
    proof: Proof | None  # None if the deadline or the limit on its size came first
    presearch_cost: int | None  # what the pre-search alone reached
    cpsat_cost: int | None  # the best that CP-SAT found
    cpsat_complete: bool  # whether CP-SAT claimed that to be optimal

    @property
    def closed(self) -> bool:
        return self.proof is not None


def optimise(models: Sequence[Model], deadline: float | None = None) -> Outcome:
    """The least cost over all branches. `deadline` is a time of `time.monotonic`."""
    deadline = inf if deadline is None else deadline
    prover = Prover(models, deadline)
    prover.presearch()
    prover.prune_rivals()
    presearch_cost = prover.best.cost if prover.best else None
    found, complete = _ask_cpsat(models, prover, deadline, -inf, _FIRST_CONFLICTS)
    closed = prover.close(found)
    if closed and prover.best and not complete:
        # The proof has left far narrower domains, and the cost itself.
        again, complete = _ask_cpsat(models, prover, deadline, prover.best.cost, _LAST_CONFLICTS)
        found = again or found
        prover.close(again)
    if (best := prover.best) is None and not closed:
        limit = "the time limit" if monotonic() > deadline else f"the limit of {MAX_NODES // 2:,} boxes"
        raise InputError(f"the search reached {limit} before it found a legal plan or proved that there is none")
    return Outcome(
        model=models[best.branch] if best else None,
        point=best.point if best else None,
        cost=best.cost if best else None,
        lower_bound=int(prover.lower_bound()) if best else None,
        proof=Proof(prover.trees, best) if closed else None,
        presearch_cost=presearch_cost,
        cpsat_cost=found.cost if found else None,
        cpsat_complete=complete,
    )


def _ask_cpsat(
    models: Sequence[Model], prover: Prover, deadline: float, at_least: float, conflicts: int
) -> tuple[Incumbent | None, bool]:
    """One CP-SAT model for each branch that the bounds leave in the race. An earlier branch wins a tie."""
    found: Incumbent | None = None
    complete = True
    for branch, model in enumerate(models):
        at_most = prover.cutoff if found is None else found.cost - 1
        if at_most < at_least or (domains := prover.domains(branch, at_most)) is None:
            continue
        seconds = min(_CPSAT_SECONDS, max(0, deadline - monotonic()))
        answer = cpsat.minimise(model, domains, (at_least, at_most), seconds, conflicts)
        complete &= answer.complete
        # The cost is recomputed in exact integers, and a point that breaks a constraint is dropped.
        if answer.point is not None and (cost := model.cost_at(answer.point)) is not None and cost <= at_most:
            found = Incumbent(cost, branch, answer.point)
    return found, complete
