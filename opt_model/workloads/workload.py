"""A workload: distinct problems with their counts, and what was left out on the way."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from opt_model.errors import InputError
from opt_model.hardware import Chip
from opt_model.problem import Problem

MAX_PROBLEMS = 100_000


class Skipped(NamedTuple):
    row: int | None  # None where the source has no rows
    reason: str


@dataclass(frozen=True)
class Entry:
    """One distinct problem."""

    problem: Problem
    count: int = 1
    names: tuple[str, ...] = ()
    rows: tuple[int, ...] = ()  # where it stands in the file; in a profile, its first call
    assumed: tuple[str, ...] = ()  # what the file leaves open, and how we read it
    measured_us: float | None = None  # the median call
    measured_total_us: float | None = None

    @property
    def name(self) -> str:
        return ", ".join(self.names)

    @property
    def label(self) -> str:
        """The first name, or else the shape."""
        return self.names[0] if self.names else self.problem.describe()[0]


class Device(NamedTuple):
    """What a profile's counters say about the chip that recorded it."""

    cores: int
    clock_mhz: int

    def matches(self, chip: Chip) -> bool:
        return self.cores == chip.cores and abs(self.clock_mhz / chip.clock_mhz - 1) < 0.01


@dataclass(frozen=True)
class Workload:
    entries: tuple[Entry, ...]
    kind: Literal["shapes", "profile", "config"] = "shapes"
    skipped: tuple[Skipped, ...] = ()
    other_operators: Mapping[str, int] = field(default_factory=dict)  # calls that we do not model, by type
    notes: tuple[str, ...] = ()
    device: Device | None = None

    @classmethod
    def of(cls, problems: Iterable[Problem]) -> "Workload":
        return cls(merged(Entry(problem) for problem in problems))


def merged(entries: Iterable[Entry]) -> tuple[Entry, ...]:
    """Unmeasured entries with equal problems counted together, in the order of their first appearance."""
    counts: dict[Problem, int] = {}
    details: dict[Problem, tuple[dict[str, None], list[int], dict[str, None]]] = {}
    for entry in entries:
        counts[entry.problem] = counts.get(entry.problem, 0) + entry.count
        names, rows, assumed = details.setdefault(entry.problem, ({}, [], {}))
        names.update(dict.fromkeys(entry.names))
        rows.extend(entry.rows)
        assumed.update(dict.fromkeys(entry.assumed))
        check_size(len(counts))
    return tuple(
        Entry(problem, counts[problem], tuple(names), tuple(rows), tuple(assumed))
        for problem, (names, rows, assumed) in details.items()
    )


def check_size(problems: int) -> None:
    if problems > MAX_PROBLEMS:
        raise InputError(f"the workload is over the limit of {MAX_PROBLEMS:,} distinct problems; split it")
