"""Choosing at most K columns of a cost table so that the rows' cheapest chosen entries add up to the least.

This is the p-median problem. A Lagrangian bound in exact integers removes the entries that no better choice can
use, and CP-SAT decides among the rest.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from ortools.sat.python import cp_model

Table = NDArray[np.int64]

_TOTAL_BITS = 46  # leaves room for a penalty above any total, times the number of rows, in an int64
_ASCENT_STEPS = 400


def best_columns(costs: Sequence[Sequence[int | None]], most: int) -> list[tuple[int, ...] | None]:
    """The best columns for each limit from 1 to `most`, or None where so few cannot serve every row.

    An entry of None cannot be used, and every row must have another.
    """
    regrets, barred = _regrets(costs)
    choices: list[tuple[int, ...] | None] = []
    chosen: list[int] = []
    for limit in range(1, most + 1):
        if not chosen or _total(regrets, chosen) > 0:
            chosen = _optimum(regrets, barred, limit, _improved(regrets, chosen))
        choices.append(tuple(sorted(chosen)) if _total(regrets, chosen) < barred else None)
    return choices


def _regrets(costs: Sequence[Sequence[int | None]]) -> tuple[Table, int]:
    """Each entry's excess over its row's least, and the value that stands for None, which is above any total."""
    least = [min(cost for cost in row if cost is not None) for row in costs]
    worst = sum(max(cost for cost in row if cost is not None) for row in costs) - sum(least)
    shift = max(0, worst.bit_length() - _TOTAL_BITS)  # only totals beyond ten hours lose their last bits
    barred = (worst >> shift) + 1
    rows = [[barred if c is None else (c - low) >> shift for c in row] for row, low in zip(costs, least, strict=True)]
    return np.array(rows, dtype=np.int64), barred


def _total(regrets: Table, columns: Sequence[int]) -> int:
    return int(regrets[:, columns].min(axis=1).sum())


def _with_best_addition(regrets: Table, columns: list[int]) -> list[int]:
    served = np.minimum(regrets, regrets[:, columns].min(axis=1, keepdims=True)) if columns else regrets
    return [*columns, int(served.sum(axis=0).argmin())]


def _improved(regrets: Table, columns: list[int]) -> list[int]:
    """One more column, and then exchanges while they help."""
    columns = _with_best_addition(regrets, columns)
    while True:
        trials = (_with_best_addition(regrets, columns[:i] + columns[i + 1 :]) for i in range(len(columns)))
        best = min(trials, key=lambda trial: _total(regrets, trial))
        if _total(regrets, best) >= _total(regrets, columns):
            return list(dict.fromkeys(columns))
        columns = best


def _optimum(regrets: Table, barred: int, limit: int, known: list[int]) -> list[int]:
    ceiling = min(_total(regrets, known), barred)
    usable = _usable(regrets, limit, ceiling)
    usable[:, known] |= (regrets[:, known] == regrets[:, known].min(axis=1, keepdims=True)) & (ceiling < barred)
    model = cp_model.CpModel()
    compiled = {int(column): model.new_bool_var(f"kernel_{column}") for column in np.flatnonzero(usable.any(axis=0))}
    model.add(sum(compiled.values()) <= limit)
    assigned, weights = [], []
    for row, columns in enumerate(map(np.flatnonzero, usable)):
        options = [model.new_bool_var(f"shape_{row}_on_{column}") for column in columns]
        model.add_exactly_one(options)
        for option, column in zip(options, columns, strict=True):
            model.add_implication(option, compiled[int(column)])
        assigned += options
        weights += regrets[row, columns].tolist()
    model.minimize(cp_model.LinearExpr.weighted_sum(assigned, weights))
    solver = cp_model.CpSolver()
    solver.parameters.num_workers = 1
    solver.parameters.linearization_level = 2  # this problem's LP relaxation is nearly exact
    solver.parameters.cp_model_presolve = False  # 9.15's presolve can lose the optimum under large coefficients
    solver.parameters.cp_model_probing_level = 0
    solver.parameters.symmetry_level = 0
    solver.parameters.catch_sigint_signal = False
    status = solver.solve(model)
    if status == cp_model.INFEASIBLE and ceiling == barred:
        return known
    found = [column for column, flag in compiled.items() if status == cp_model.OPTIMAL and solver.value(flag)]
    if not found or _total(regrets, found) > ceiling:
        raise RuntimeError(f"CP-SAT ended with {solver.status_name(status)} and missed a choice that is known to exist")
    return found


def _usable(regrets: Table, limit: int, ceiling: int) -> NDArray[np.bool_]:
    """The entries that a choice with a total under `ceiling` could use.

    For any price on each row, such a total is at least the sum of the prices less the `limit` largest gains, where
    a column's gain is what it undercuts the prices by. The prices are raised along the subgradient.
    """
    table = np.minimum(regrets, ceiling)
    usable = table < ceiling
    prices = np.full(len(table), ceiling / len(table))
    step, best, stalled = 2.0, -1, 0
    for _ in range(_ASCENT_STEPS):
        whole = np.clip(prices, 0, ceiling).astype(np.int64)
        excess = table - whole[:, None]
        gains = np.maximum(-excess, 0).sum(axis=0)
        taken = np.argsort(-gains, kind="stable")[:limit]
        bound = int(whole.sum()) - sum(gains[taken].tolist())
        if bound > best:
            best, stalled = bound, 0
            usable &= np.maximum(excess, 0) + np.maximum(gains[taken[-1]] - gains, 0) < ceiling - bound
        elif (stalled := stalled + 1) % 8 == 0:
            step /= 2
        slope = 1 - (excess[:, taken] < 0).sum(axis=1)
        if bound >= ceiling or not slope.any() or step < 1e-3:
            break
        prices = np.clip(prices + step * (ceiling - bound) / (slope @ slope) * slope, 0, ceiling)
    return usable
