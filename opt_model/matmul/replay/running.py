"""`replay`: from a problem and a plan to the result and the counts."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace

import numpy as np

from opt_model.errors import InputError, shown, whole
from opt_model.hardware import Chip
from opt_model.matmul.plan import MatmulPlan
from opt_model.matmul.problem import Grouped, Matmul
from opt_model.matmul.replay import batches, tiled
from opt_model.matmul.replay.core import MEMORIES, Core, CoreWork
from opt_model.matmul.replay.inputs import Array, Inputs, input_shapes, random_inputs
from opt_model.matmul.replay.launch import Launch


@dataclass(frozen=True)
class Replay:
    inputs: Inputs
    output: Array  # [batch, M, N], summed in float64 and never rounded to the output's dtype
    writes: Array  # how often each element of the output was written
    buffers: Mapping[str, int]  # the most bytes that any core had in each memory
    counts: Mapping[str, int]  # under the names of `Result.counts`
    cores: tuple[CoreWork, ...]


def replay(
    problem: Matmul | Grouped, chip: Chip, plan: MatmulPlan, inputs: Inputs | None = None, *, seed: int = 0
) -> Replay:
    """Run the plan on `inputs`, or on random ones. A plan that the chip cannot run raises `InputError`."""
    if not isinstance(problem, Matmul | Grouped) or not isinstance(plan, MatmulPlan):
        raise InputError(f"replay takes a Matmul or Grouped and its plan, not {shown(problem)} and {shown(plan)}")
    inputs = random_inputs(problem, seed) if inputs is None else _checked(inputs, problem)
    launch = Launch(problem, chip, plan, inputs)
    _check_plan(launch, problem)
    cores = [Core(launch) for _ in range(plan.cores_used)]
    counts = (tiled if plan.branch in ("asw", "stream_k") else batches).run(launch, cores)
    output, writes = launch.finish()
    bits = {
        "read_bytes": sum(core.work.read_bits for core in cores),
        "hbm_read_bytes": launch.l2.missed_bits,
        "written_bytes": int(writes.sum()) * launch.out_bits,
        "fold_bytes": launch.fold_bits,
    }
    counts |= {name: -(-amount // 8) for name, amount in bits.items()}
    buffers = {memory: max(core.peak_bytes[memory] for core in cores) for memory in MEMORIES}
    return Replay(inputs, output, writes, buffers, counts, tuple(core.work for core in cores))


def _checked(inputs: Inputs, problem: Matmul | Grouped) -> Inputs:
    shapes = input_shapes(problem)
    for name, array in vars(inputs).items():
        if (shape := None if array is None else np.shape(array)) != shapes.get(name):
            raise InputError(f"for this problem, the shape of {name} must be {shapes.get(name)}, not {shape}")
    return replace(inputs, **{name: np.asarray(getattr(inputs, name), np.float64) for name in shapes})


def _check_plan(launch: Launch, problem: Matmul | Grouped) -> None:
    plan = launch.plan
    problem.checked_pins(asdict(plan))
    whole("cores_used", plan.cores_used, 1, launch.chip.cores)
    multiples = dict.fromkeys(("base_m", "base_n", "tail_m", "tail_n"), 16)
    for name, multiple in (multiples | dict.fromkeys(("base_k", "l1_k"), launch.k_step)).items():
        if getattr(plan, name) % multiple:
            raise InputError(f"{name} must be a multiple of {multiple}, not {getattr(plan, name)}")
    if launch.grouped and (plan.branch, plan.tail) != ("asw", "none"):
        raise InputError("a grouped launch runs as asw, with no tail")
