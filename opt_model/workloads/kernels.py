"""The few tile configurations to compile for a workload, and the shapes that each one serves."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any

import msgspec

from opt_model.errors import InputError, one_of, whole
from opt_model.hardware import Chip, as_chip
from opt_model.problem import Problem
from opt_model.result import Result
from opt_model.workloads.batch import Request, Solved, WorkloadResult, solve_each, solve_workload
from opt_model.workloads.runner import Runner
from opt_model.workloads.tile_costs import tile_cycles
from opt_model.workloads.workload import Workload

MAX_KERNELS = 64
MAX_SHAPES = 5000
MAX_CANDIDATES = 2000
DEFAULT_CANDIDATES = 256

# What is fixed when a kernel is compiled. The rest of a plan is chosen for each shape.
KERNEL_FIELDS = {
    "matmul": ("base_m", "base_n", "base_k", "l1_k", "l1_buffers", "l0_buffers", "l0c_buffers"),
    "attention": ("block_m", "block_n"),
}
# The leading fields of round tiles. The last two suit every dtype at once, so that one kernel can run any mix.
_ROUND_TILES = (*product((16, 64, 128, 256), repeat=2), (128, 128, 64, 128), (64, 64, 64, 256))

Tile = tuple[int, ...]


@dataclass(frozen=True)
class Choice:
    """The best that at most `count` kernels can do. Without kernels, so few cannot run every shape."""

    count: int
    kernels: tuple[Tile, ...]  # the one that takes the most time first
    total_cycles: int | None


@dataclass(frozen=True)
class KernelSet:
    fields: tuple[str, ...]
    candidates: tuple[Tile, ...]
    own_candidates: int  # how many of them are some shape's own best; the rest are round tiles
    own_tiles: int  # distinct best tiles in the workload, which can be more than were made candidates
    choices: tuple[Choice, ...]  # for 1 to K
    own: WorkloadResult  # each shape on a kernel of its own
    assigned: WorkloadResult  # each shape on the best of the K kernels, in the same order; empty if there are none

    @property
    def kernels(self) -> tuple[Tile, ...]:
        return self.choices[-1].kernels

    def kernel_of(self, solved: Solved) -> int:
        return self.kernels.index(_tile(solved.result, self.fields))

    def loss(self, choice: Choice) -> float | None:
        """The share of time that is added against a kernel for each shape."""
        least = sum(map(_total_cycles, self.own.results))
        return None if choice.total_cycles is None else choice.total_cycles / least - 1

    def total_us(self, choice: Choice) -> float | None:
        return None if choice.total_cycles is None else self.own.chip.microseconds(choice.total_cycles)

    @property
    def scope(self) -> str:
        own = (
            "each shape's own best tile"
            if self.own_candidates == self.own_tiles
            else "the best tiles of the shapes that take longest"
        )
        return (
            f"Optimal over {len(self.candidates)} candidates: {own} ({self.own_candidates} of {self.own_tiles}), "
            f"and {len(self.candidates) - self.own_candidates} round tiles."
        )

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        losses = [
            {"count": choice.count, "total_cycles": choice.total_cycles, "total_us": self.total_us(choice)}
            | {"loss": self.loss(choice), "kernels": self._named(choice.kernels)}
            for choice in self.choices
        ]
        results = [
            solved.to_dict() | {"kernel": self.kernel_of(solved), "own_us": own.result.latency_us}
            for solved, own in zip(self.assigned.results, self.own.results, strict=False)
        ]
        head = {"status": "optimal" if self.kernels else "infeasible", "optimal_over": self.scope}
        tail = {"own_total_us": self.own.total_us, "losses": losses, "candidates": self._named(self.candidates)}
        return head | self.assigned.to_dict() | losses[-1] | {"results": results} | tail

    def _named(self, tiles: Iterable[Tile]) -> list[dict[str, int]]:
        return [dict(zip(self.fields, tile, strict=True)) for tile in tiles]


def choose_kernels(
    workload: Workload | Iterable[Problem],
    count: int,
    chip: Chip | str | None = None,
    *,
    operator: str | None = None,
    candidates: int = DEFAULT_CANDIDATES,
    fix: Mapping[str, object] | None = None,
    target: str | None = None,
    jobs: int = 1,
    executor: Executor | None = None,
    runner: Runner | None = None,
) -> KernelSet:
    """The `count` configurations of least count-weighted time, for the workload's matmuls or for its attention."""
    from opt_model.solver.selection import best_columns

    count, candidates = whole("count", count, 1, MAX_KERNELS), whole("candidates", candidates, 1, MAX_CANDIDATES)
    chip, runner = as_chip(chip), runner or Runner(jobs, executor)
    operator, workload = _of_operator(workload if isinstance(workload, Workload) else Workload.of(workload), operator)
    fields = KERNEL_FIELDS[operator] + ("band",) * (str(target).lower() == "catlass")  # a template argument there
    own = solve_workload(workload, chip, fix=fix, target=target, runner=runner)
    if stuck := next((solved for solved in own.results if solved.result.plan is None), None):
        reasons = "; ".join(violation.message for violation in stuck.result.conflict)
        raise InputError(f"no kernel can run {stuck.entry.label}: {reasons}")

    weights: Counter[Tile] = Counter()
    for solved in own.results:
        weights[_tile(solved.result, fields)] += _total_cycles(solved)
    heaviest = [tile for tile, _ in weights.most_common(candidates)]
    tiles = list(dict.fromkeys([*heaviest, *_round_tiles(own, fields, runner)]))
    table = _cost_table(own, fields, tiles, runner)
    for solved, row in zip(own.results, table, strict=True):
        if not any(row):
            raise InputError(f"none of the {len(tiles)} candidates can run {solved.entry.label}; raise --candidates")
    choices = [_choice(limit, columns, table, tiles) for limit, columns in enumerate(best_columns(table, count), 1)]
    assigned = _assigned(
        own, fields, choices[-1].kernels, [dict(zip(tiles, row, strict=True)) for row in table], runner
    )
    return KernelSet(fields, tuple(tiles), len(heaviest), len(weights), tuple(choices), own, assigned)


def _of_operator(workload: Workload, operator: str | None) -> tuple[str, Workload]:
    """Matmuls and attention share no kernel, so each has a budget of its own."""
    kinds = ["attention" if entry.problem.operator == "attention" else "matmul" for entry in workload.entries]
    operator = max(kinds, default="matmul") if operator is None else one_of("operator", operator, KERNEL_FIELDS)
    entries = tuple(entry for entry, kind in zip(workload.entries, kinds, strict=True) if kind == operator)
    if not entries:
        raise InputError(f"the workload has no {operator}")
    whole("the number of shapes to choose kernels for", len(entries), most=MAX_SHAPES)
    notes = [f"{kinds.count(kind)} {kind} shapes are left to `--operator {kind}`." for kind in set(kinds) - {operator}]
    return operator, replace(workload, entries=entries, notes=(*workload.notes, *notes))


def _tile(result: Result, fields: Sequence[str]) -> Tile:
    return tuple(getattr(result.plan, name) for name in fields)


def _total_cycles(solved: Solved) -> int:
    return solved.entry.count * (solved.result.cycles or 0)


def _round_tiles(own: WorkloadResult, fields: Sequence[str], runner: Runner) -> list[Tile]:
    """Tiles that suit many shapes without being the best for any, each completed for a dtype's longest shape."""
    longest = {
        solved.result.problem.to_dict()["dtype"]: solved.result for solved in sorted(own.results, key=_total_cycles)
    }
    requests = [
        Request(result.problem, {**dict(zip(fields, sides, strict=False)), **result.pins}, result.target)
        for result in longest.values()
        for sides in _ROUND_TILES
    ]
    results = solve_each(requests, own.chip, runner, "completing round tiles")
    return [_tile(result, fields) for result in results if isinstance(result, Result) and result.plan]


def _cost_table(
    own: WorkloadResult, fields: Sequence[str], tiles: list[Tile], runner: Runner
) -> list[list[int | None]]:
    """Each shape's count-weighted cycles on each tile."""
    requests = [Request(each.result.problem, each.result.pins, each.result.target) for each in own.results]
    tasks = [(request.label, partial(_cost_row, request, own.chip, fields, tiles)) for request in requests]
    rows = map(msgspec.json.decode, runner.run("costing candidates", [own.chip.to_dict(), fields, tiles], tasks))
    return [
        [cycles and cycles * each.entry.count for cycles in row] for each, row in zip(own.results, rows, strict=True)
    ]


def _cost_row(request: Request, chip: Chip, fields: Sequence[str], tiles: list[Tile]) -> bytes:
    return msgspec.json.encode(tile_cycles(request.problem, chip, request.pins, request.target, fields, tiles))


def _choice(count: int, columns: Sequence[int] | None, table: list[list[int | None]], tiles: list[Tile]) -> Choice:
    if columns is None:
        return Choice(count, (), None)
    served: Counter[Tile] = Counter()
    for row in table:
        cycles, tile = min((cycles, tiles[column]) for column in columns if (cycles := row[column]))
        served[tile] += cycles
    return Choice(count, tuple(tile for tile, _ in served.most_common()), served.total())


def _assigned(
    own: WorkloadResult,
    fields: Sequence[str],
    kernels: Sequence[Tile],
    costs: list[dict[Tile, int | None]],
    runner: Runner,
) -> WorkloadResult:
    """The whole plan of each shape on its kernel, from an ordinary proved solve, which also checks the cost table."""
    if not kernels:
        return replace(own, results=())
    best = [min((cycles, tile) for tile in kernels if (cycles := row[tile])) for row in costs]
    requests = [
        Request(each.result.problem, {**each.result.pins, **dict(zip(fields, tile, strict=True))}, each.result.target)
        for each, (_, tile) in zip(own.results, best, strict=True)
    ]
    assigned = []
    for each, (cycles, _), result in zip(
        own.results, best, solve_each(requests, own.chip, runner, "planning"), strict=True
    ):
        if isinstance(result, str) or (result.cycles or 0) * each.entry.count != cycles:
            raise RuntimeError(f"the cost table and the solver disagree on {each.entry.label}")
        assigned.append(replace(each, result=result))
    return replace(own, results=tuple(assigned))
