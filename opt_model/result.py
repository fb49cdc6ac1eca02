"""What a solve returns."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from opt_model.algebra import Pins
from opt_model.errors import InputError
from opt_model.files import StrPath, write_whole
from opt_model.hardware import Chip
from opt_model.hardware.accuracy import Accuracy, accuracy_of
from opt_model.problem import Advice, Problem
from opt_model.proof.certificate import Proof, certificate_json

Status = Literal["optimal", "feasible", "infeasible"]


@dataclass(frozen=True)
class Buffer:
    used: int
    capacity: int


@dataclass(frozen=True)
class Violation:
    """A constraint of a conflict."""

    name: str
    message: str
    over_bytes: int | None = None

    def to_dict(self) -> dict[str, Any]:
        over = {} if self.over_bytes is None else {"over_bytes": self.over_bytes, "over_bits": 8 * self.over_bytes}
        return {"name": self.name, "message": self.message} | over


@dataclass(frozen=True)
class Baseline:
    """Someone else's plan under our model. Without a time, `reason` says why it has none."""

    plan: Mapping[str, Any] | None
    latency_us: float | None
    reason: str = ""


@dataclass(frozen=True, kw_only=True)
class Result:
    """Every figure is recomputed from the plan in exact integers. Times are predictions."""

    status: Status
    problem: Problem
    chip: Chip
    pins: Pins
    target: str | None = None
    plan: Any = None  # the problem's `plan_type`; None if infeasible
    cycles: int | None = None
    lower_bound_cycles: int | None = None  # proved: no plan takes fewer
    pipes: Mapping[str, int] = field(default_factory=dict)  # cycles
    buffers: Mapping[str, Buffer] = field(default_factory=dict)
    counts: Mapping[str, int] = field(default_factory=dict)
    conflict: tuple[Violation, ...] = ()
    advice: Advice | None = None
    top: tuple["Result", ...] = ()  # best first, starting with this plan
    baselines: Mapping[str, Baseline] = field(default_factory=dict)
    unrestricted: "Result | None" = None  # under a target, the best plan without it
    proof: Proof | None = field(default=None, repr=False, compare=False)  # None until it has closed

    @property
    def latency_us(self) -> float | None:
        return None if self.cycles is None else self.chip.microseconds(self.cycles)

    @property
    def floor_us(self) -> float:
        return self.chip.microseconds(self.problem.floor_cycles(self.chip))

    @property
    def pipes_us(self) -> dict[str, float]:
        return {name: self.chip.microseconds(cycles) for name, cycles in self.pipes.items()}

    @property
    def bound(self) -> str | None:
        """The slowest pipeline."""
        return max(self.pipes, key=self.pipes.__getitem__, default=None)

    @property
    def gap(self) -> float | None:
        """The largest share of the time that a better plan could still save."""
        if self.cycles is None or self.lower_bound_cycles is None:
            return None
        return (self.cycles - self.lower_bound_cycles) / max(1, abs(self.cycles))

    @property
    def target_loss(self) -> float | None:
        """The share of time that the target's limits add."""
        if self.unrestricted is None or not self.unrestricted.cycles or self.cycles is None:
            return None
        return self.cycles / self.unrestricted.cycles - 1

    @property
    def accuracy(self) -> Accuracy:
        return accuracy_of(self.chip, self.problem.operator, self.problem.unmeasured())

    def certificate(self) -> str:
        """The JSON text that `verify` checks."""
        if self.proof is None:
            raise InputError("there is no certificate, because the proof was stopped before it closed")
        return certificate_json(self.proof, self.problem, self.chip, self.pins, self.target)

    def save_certificate(self, path: StrPath) -> None:
        write_whole(path, self.certificate())

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        answer = {
            "status": self.status,
            "operator": self.problem.operator,
            "problem": self.problem.to_dict(),
            "chip": self.chip.name,
            "cores": self.chip.cores,
            "fixed": dict(self.pins),
            "target": self.target,
            "floor_us": self.floor_us,
            "lower_bound_cycles": self.lower_bound_cycles,
            "gap": self.gap,
            "accuracy": self.accuracy.to_dict(),
        } | self._plan_dict()
        if self.status == "infeasible":
            answer["conflict"] = [violation.to_dict() for violation in self.conflict]
        if self.advice:
            answer |= self.advice.to_dict()
        if self.unrestricted is not None:
            answer |= {"unrestricted_us": self.unrestricted.latency_us, "target_loss": self.target_loss}
        if self.top:
            answer["top"] = [{"status": entry.status} | entry._plan_dict() for entry in self.top]
        if self.baselines:
            answer["baselines"] = {name: asdict(baseline) for name, baseline in self.baselines.items()}
        return answer

    def _plan_dict(self) -> dict[str, Any]:
        return {
            "plan": self.plan and asdict(self.plan),
            "cycles": self.cycles,
            "latency_us": self.latency_us,
            "bound": self.bound,
            "pipes_us": self.pipes_us,
            "buffers": {name: asdict(buffer) for name, buffer in self.buffers.items()},
            "counts": dict(self.counts),
        }
