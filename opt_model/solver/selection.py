"""Choosing at most K columns of a cost table so that the rows' cheapest chosen entries add up to the least.

This is the p-median problem. A Lagrangian bound in exact integers removes the entries that no better choice can
use, and CP-SAT decides among the rest.
"""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from math import inf

import numpy as np
from numpy.typing import NDArray
from ortools.sat.python import cp_model

Table = NDArray[np.int64]

_TOTAL_BITS = 46  # leaves room for a penalty above any total, times the number of rows, in an int64
_ASCENT_STEPS, _PROBE_STEPS, _MOMENTUM = 2000, 250, 0.9

# The LP relaxation is nearly exact, so all of it is used from the start. Presolve stays off, because that of
# OR-Tools 9.15 can lose the optimum under large coefficients.
_PARAMETERS = """
    num_workers: 1  linearization_level: 2  add_lp_constraints_lazily: false  cut_level: 0  cp_model_presolve: false
    cp_model_probing_level: 0  symmetry_level: 0  catch_sigint_signal: false
"""


def best_columns(costs: Sequence[Sequence[int | None]], most: int) -> list[tuple[int, ...] | None]:
    """The best columns for each limit from 1 to `most`, or None where so few cannot serve every row.

    An entry of None cannot be used, and every row must have another.
    """
    regrets, barred = _regrets(costs)
    choices: list[tuple[int, ...] | None] = []
    chosen: list[int] = []
    for limit in range(1, most + 1):
        if not chosen or _total(regrets, chosen) > 0:
            chosen = _optimum(regrets, barred, limit, _improved(regrets, chosen, limit))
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


def _improved(regrets: Table, columns: list[int], limit: int) -> list[int]:
    """A good choice with one more column. The better it is, the more entries its total rules out."""
    best = _exchanged(regrets, _with_best_addition(regrets, columns))
    for column in best.copy():  # doing without one for a while leads out of a local optimum
        without = regrets.copy()
        without[:, column] = regrets.max()
        trial = _exchanged(regrets, _exchanged(without, best))
        best = min(best, trial, key=partial(_total, regrets))
    ceiling = _total(regrets, best)
    prices, _ = _ascend(regrets, limit, ceiling, regrets[:, best].min(axis=1), _ASCENT_STEPS)
    trial = _exchanged(regrets, np.argsort(_gains(regrets, prices))[-limit:].tolist())
    return min(best, trial, key=partial(_total, regrets))


def _exchanged(regrets: Table, columns: list[int]) -> list[int]:
    while True:
        trials = (_with_best_addition(regrets, columns[:i] + columns[i + 1 :]) for i in range(len(columns)))
        best = min(trials, key=partial(_total, regrets))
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
    solver.parameters.parse_text_format(_PARAMETERS)
    with ThreadPoolExecutor(1) as thread:  # so that Ctrl-C reaches Python
        try:
            status = thread.submit(solver.solve, model).result()
        finally:
            solver.stop_search()
    if status == cp_model.INFEASIBLE and ceiling == barred:
        return known
    found = [column for column, flag in compiled.items() if status == cp_model.OPTIMAL and solver.value(flag)]
    if not found or _total(regrets, found) > ceiling:
        raise RuntimeError(f"CP-SAT ended with {solver.status_name(status)} and missed a choice that is known to exist")
    return found


def _usable(regrets: Table, limit: int, ceiling: int) -> NDArray[np.bool_]:
    """The entries that a choice with a total under `ceiling` could use.

    Each column in turn is assumed chosen, and dropped if the bound then reaches the ceiling. The least promising
    go first, since every one that is dropped tightens the bounds of the others.
    """
    table = np.minimum(regrets, ceiling)
    prices, slack = _ascend(table, limit, ceiling, np.full(len(table), ceiling // len(table)), _ASCENT_STEPS)
    table[_surcharges(table, limit, prices) >= slack] = ceiling
    for column in np.argsort(_gains(table, prices)):
        others = np.flatnonzero((table < ceiling).any(axis=0))
        if column in others and limit > 1:
            with_it = np.minimum(table[:, others], table[:, [column]])
            if _ascend(with_it, limit - 1, ceiling, np.minimum(prices, table[:, column]), _PROBE_STEPS)[1] <= 0:
                table[:, column] = ceiling
    prices, slack = _ascend(table, limit, ceiling, prices, _ASCENT_STEPS)
    usable: NDArray[np.bool_] = (table < ceiling) & (_surcharges(table, limit, prices) < slack)
    return usable


def _gains(table: Table, prices: Table) -> Table:
    """By how much each column undercuts the rows' prices."""
    gains: Table = np.maximum(prices[:, None] - table, 0).sum(axis=0)
    return gains


def _surcharges(table: Table, limit: int, prices: Table) -> Table:
    """What using an entry adds to the bound."""
    gains = _gains(table, prices)
    surcharges: Table = np.maximum(table - prices[:, None], 0) + np.maximum(np.sort(gains)[-limit:][0] - gains, 0)
    return surcharges


def _ascend(table: Table, limit: int, ceiling: int, start: Table, steps: int) -> tuple[Table, int]:
    """Prices for the rows, and how far their bound stays below the ceiling.

    Whatever the prices, no choice has a total below their sum less the `limit` largest gains. They are moved along
    the subgradient, with momentum.
    """
    prices, direction, highest = start.astype(float), np.zeros(len(table)), table.max(axis=1)
    best, least_slack, step, stalled = start, inf, 1.0, 0
    for _ in range(steps):
        whole = prices.astype(np.int64)
        gains = _gains(table, whole)
        taken = np.argsort(gains)[-limit:]
        slack = ceiling - int(whole.sum()) + sum(gains[taken].tolist())
        if slack < least_slack:
            best, least_slack, stalled = whole, slack, 0
        elif (stalled := stalled + 1) % (20 + steps // 50) == 0:
            step /= 2
        slope = 1 - (table[:, taken] < whole[:, None]).sum(axis=1)
        slope[(whole >= highest) & (slope > 0)] = 0
        direction = slope + _MOMENTUM * direction
        if slack <= 0 or not slope.any() or not direction.any() or step < 1e-3:
            break
        prices = np.clip(prices + step * slack / (direction @ direction) * direction, 0, highest)
    return best, int(least_slack)
