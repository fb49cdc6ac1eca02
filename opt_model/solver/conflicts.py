"""Why there is no plan. Conflicts are found by solving again, never taken from CP-SAT's assumption cores."""

from collections.abc import Sequence

from opt_model.algebra import Constraint, Model
from opt_model.result import Violation
from opt_model.solver.search import optimise


def nearest_branch(models: Sequence[Model]) -> Model:
    """The branch that the pins point to: the first with the fewest rules that fail outright."""
    return min(models, key=_misfit)


def explain(models: Sequence[Model]) -> tuple[Violation, ...]:
    """The conflict of the nearest branch. If the pins suit no branch, that of each one that comes as near."""
    nearest = nearest_branch(models)
    unsuited = _misfit(nearest) > 0 and all(each.name.startswith("fixed_") for each in _outright(nearest))
    rivals = [model for model in models if unsuited and _misfit(model) == _misfit(nearest)]
    found = {violation.name: violation for violation in _conflict(nearest)}
    for constraint in (each for model in rivals for each in _outright(model)):
        found.setdefault(constraint.name, Violation(constraint.name, constraint.rule))
    return tuple(found.values())


def _outright(model: Model) -> list[Constraint]:
    """The rules that fail whatever is decided, capacities aside."""
    return [each for each in model.constraints if each.holds == 0 and each.used is None]


def _misfit(model: Model) -> int:
    return len(_outright(model))


def _conflict(model: Model) -> tuple[Violation, ...]:
    """Every constraint that cannot hold even alone; or, if there is none, a minimal set that cannot hold together."""
    alone = [each for each in model.constraints if not _can_hold(model, [each])]
    if alone:
        return tuple(_violation(model, each, []) for each in alone)
    conflict = list(model.constraints)
    for constraint in model.constraints:
        if not _can_hold(model, rest := _without(conflict, constraint)):
            conflict = rest
    return tuple(_violation(model, each, _without(conflict, each)) for each in conflict)


def _without(constraints: list[Constraint], dropped: Constraint) -> list[Constraint]:
    return [each for each in constraints if each is not dropped]


def _can_hold(model: Model, constraints: list[Constraint]) -> bool:
    return optimise([model.variant(constraints, cost=0)]).point is not None


def _violation(model: Model, constraint: Constraint, others: list[Constraint]) -> Violation:
    """A capacity is over by the least amount that the free decisions allow while `others` hold."""
    if constraint.used is None:
        return Violation(constraint.name, constraint.rule)
    over_bytes = optimise([model.variant(others, cost=constraint.used - constraint.capacity)]).cost
    return Violation(constraint.name, f"{constraint.rule} is over by {over_bytes:,} B", over_bytes)
