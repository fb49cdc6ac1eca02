"""The call that a library kernel is launched with, once the plan's fold is applied."""

from opt_model.errors import InputError
from opt_model.matmul.branches import folds
from opt_model.matmul.gemm import Gemm
from opt_model.matmul.problem import Grouped, Matmul
from opt_model.result import Result


def launched(result: Result) -> Gemm:
    if not isinstance(result.problem, Matmul | Grouped):
        raise InputError(f"{result.problem.operator} is not a matmul")
    return next(fold.gemm for fold in folds(result.problem.gemm()) if fold.label == result.plan.fold)


def launch_remarks(result: Result) -> list[str]:
    gemm, plan = launched(result), result.plan
    remarks = [f"Launch on {plan.cores_used} cores."]
    if plan.fold != "none":
        remarks.append(f"The batch is folded into {plan.fold.upper()}: one matmul of {gemm.m} x {gemm.n} x {gemm.k}.")
    return remarks
