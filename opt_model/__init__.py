"""Proved-optimal matmul and FlashAttention tilings for Huawei Ascend NPUs."""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"

if TYPE_CHECKING:
    from opt_model.attention.problem import Attention as Attention
    from opt_model.baselines.compare import compare as compare
    from opt_model.errors import InputError as InputError
    from opt_model.fitting import fit as fit
    from opt_model.hardware import Chip as Chip
    from opt_model.hardware import load_chip as load_chip
    from opt_model.matmul.problem import Grouped as Grouped
    from opt_model.matmul.problem import Matmul as Matmul
    from opt_model.result import Result as Result
    from opt_model.solving import solve as solve
    from opt_model.verifying import verify as verify
    from opt_model.workloads.batch import solve_workload as solve_workload
    from opt_model.workloads.kernels import choose_kernels as choose_kernels
    from opt_model.workloads.reading import read_workload as read_workload

# Each name loads on first use, so that `--help` and the checker never pay for OR-Tools.
_HOMES = {
    "Attention": "opt_model.attention.problem",
    "Chip": "opt_model.hardware",
    "Grouped": "opt_model.matmul.problem",
    "InputError": "opt_model.errors",
    "Matmul": "opt_model.matmul.problem",
    "Result": "opt_model.result",
    "choose_kernels": "opt_model.workloads.kernels",
    "compare": "opt_model.baselines.compare",
    "fit": "opt_model.fitting",
    "load_chip": "opt_model.hardware",
    "read_workload": "opt_model.workloads.reading",
    "solve": "opt_model.solving",
    "solve_workload": "opt_model.workloads.batch",
    "verify": "opt_model.verifying",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
