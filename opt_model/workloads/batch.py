"""Solving each distinct problem of a workload once."""

from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import asdict, dataclass, fields, replace
from functools import partial
from typing import Any, NamedTuple

import msgspec

import opt_model
from opt_model.algebra import Pins
from opt_model.errors import InputError, one_of
from opt_model.hardware import Chip, as_chip
from opt_model.matmul.targets import TARGETS
from opt_model.problem import Problem
from opt_model.result import Buffer, Result, Status, Violation
from opt_model.workloads.runner import Runner
from opt_model.workloads.workload import Entry, Skipped, Workload


class Request(NamedTuple):
    problem: Problem
    pins: Pins
    target: str | None

    @property
    def label(self) -> object:
        """A JSON value that tells this request from any other."""
        return [self.problem.operator, self.problem.to_record(), dict(self.pins), self.target]


@dataclass(frozen=True)
class Solved:
    entry: Entry
    result: Result  # proved like any other, but the proof itself is not kept

    @property
    def total_us(self) -> float | None:
        return None if self.result.latency_us is None else self.result.latency_us * self.entry.count

    @property
    def saving_us(self) -> float | None:
        """The measured time of all calls, less the predicted."""
        measured, predicted = self.entry.measured_total_us, self.total_us
        return None if measured is None or predicted is None else measured - predicted

    def to_dict(self) -> dict[str, Any]:
        entry = self.entry
        answer = {"name": entry.name, "count": entry.count, "rows": list(entry.rows)} | self.result.to_dict()
        answer |= {"total_us": self.total_us, "assumed": list(entry.assumed)}
        if entry.measured_us is not None:
            answer |= {"measured_us": entry.measured_us, "measured_total_us": entry.measured_total_us}
            answer["saving_us"] = self.saving_us
        return answer


@dataclass(frozen=True)
class WorkloadResult:
    workload: Workload
    chip: Chip
    results: tuple[Solved, ...]  # in the file's order; for a profile, the largest saving first
    skipped: tuple[Skipped, ...]  # the rows that could not be read, and the problems that this chip cannot run
    target: str | None = None

    @property
    def total_us(self) -> float:
        return sum(solved.total_us or 0 for solved in self.results)

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        device = self.workload.device
        return {
            "kind": self.workload.kind,
            "chip": self.chip.name,
            "cores": self.chip.cores,
            "target": self.target,
            "total_us": self.total_us,
            "results": [solved.to_dict() for solved in self.results],
            "skipped": [skipped._asdict() for skipped in self.skipped],
            "other_operators": dict(self.workload.other_operators),
            "recorded_on": device and device._asdict() | {"matches_chip": device.matches(self.chip)},
            "notes": list(self.workload.notes),
        }


def solve_workload(
    workload: Workload | Iterable[Problem],
    chip: Chip | str | None = None,
    *,
    fix: Mapping[str, object] | None = None,
    target: str | None = None,
    time_limit: float | None = None,
    jobs: int = 1,
    executor: Executor | None = None,
    runner: Runner | None = None,
) -> WorkloadResult:
    """A result for each distinct problem. Each pin of `fix` holds for the operators whose plans have that field,
    and `target` for the matmuls.

    The work is spread over `jobs` processes or an `executor`. A `runner` replaces both, and adds a journal or progress.
    """
    workload = workload if isinstance(workload, Workload) else Workload.of(workload)
    chip, runner = as_chip(chip), runner or Runner(jobs, executor)
    problems = [entry.problem for entry in workload.entries]
    target = None if target is None else one_of("target", target, TARGETS)
    requests = [
        Request(problem, pins, None if problem.operator == "attention" else target)
        for problem, pins in zip(problems, _pins(problems, fix or {}), strict=True)
    ]
    free = [request._replace(target=None) for request in requests]
    answers = solve_each(requests + free * bool(target), chip, runner, "solving", time_limit)
    results, skipped = [], list(workload.skipped)
    for entry, answer, unrestricted in zip(workload.entries, answers, answers[-len(free) :], strict=False):
        if isinstance(answer, Result):
            if answer.target is not None and isinstance(unrestricted, Result):
                answer = replace(answer, unrestricted=unrestricted)
            results.append(Solved(entry, answer))
        else:
            skipped += [Skipped(row, answer) for row in entry.rows] or [Skipped(None, f"{entry.label}: {answer}")]
    if skipped and not results:
        raise InputError(f"no problem of the workload can be solved: {skipped[-1].reason}")
    if workload.kind == "profile":
        results.sort(key=lambda solved: (solved.saving_us is None, -(solved.saving_us or 0)))
    skipped.sort(key=lambda item: item.row or 0)
    return WorkloadResult(workload, chip, tuple(results), tuple(skipped), target)


def _pins(problems: Sequence[Problem], fix: Mapping[str, object]) -> list[Pins]:
    examples = {problem.plan_type: problem for problem in problems}
    names = {plan_type: {field.name for field in fields(plan_type)} for plan_type in examples}
    strange = fix.keys() - set().union(*names.values())  # left in, so that they are refused by name
    pins = {
        plan_type: problem.checked_pins({name: fix[name] for name in fix if name in names[plan_type] | strange})
        for plan_type, problem in examples.items()
    }
    return [pins[problem.plan_type] for problem in problems]


class _Answer(msgspec.Struct):
    """The part of a `Result` that travels between processes and into the journal."""

    status: Status
    plan: dict[str, Any] | None
    cycles: int | None
    lower_bound_cycles: int | None
    pipes: dict[str, int]
    buffers: dict[str, Buffer]
    counts: dict[str, int]
    conflict: tuple[Violation, ...]


def solve_each(
    requests: Sequence[Request], chip: Chip, runner: Runner, stage: str, time_limit: float | None = None
) -> list[Result | str]:
    """The result of each request, or the reason why it was refused."""
    tasks = [(request.label, partial(_solve, request, chip, time_limit)) for request in requests]
    lines = runner.run(stage, [chip.to_dict(), time_limit], tasks)
    return [_result(request, chip, line) for request, line in zip(requests, lines, strict=True)]


def _solve(request: Request, chip: Chip, time_limit: float | None) -> bytes:
    try:
        # Looked up only here, so that a process that hands out the work never loads the solver.
        result = opt_model.solve(request.problem, chip, fix=request.pins, target=request.target, time_limit=time_limit)
    except InputError as error:
        return msgspec.json.encode(str(error))
    parts = {name: getattr(result, name) for name in _Answer.__struct_fields__}
    return msgspec.json.encode(parts | {"plan": result.plan and asdict(result.plan)})


def _result(request: Request, chip: Chip, line: bytes) -> Result | str:
    answer: _Answer | str = msgspec.json.decode(line, type=_Answer | str)
    if isinstance(answer, str):
        return answer
    parts = msgspec.structs.asdict(answer)
    parts["plan"] = answer.plan and request.problem.plan_type(**answer.plan)
    return Result(chip=chip, **request._asdict(), **parts)
