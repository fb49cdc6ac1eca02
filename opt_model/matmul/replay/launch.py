"""What all cores of one call share: the operands in global memory after any fold, L2, and the result."""

from dataclasses import dataclass, replace
from itertools import accumulate, pairwise

import numpy as np

from opt_model.dtypes import DTYPES
from opt_model.errors import InputError
from opt_model.hardware import Chip
from opt_model.matmul.plan import MatmulPlan
from opt_model.matmul.problem import Grouped, Matmul
from opt_model.matmul.replay.inputs import Array, Inputs, scale_groups
from opt_model.matmul.replay.memory import L2, Tensor, index

WORD_BITS = 32  # of an accumulator, a partial sum and a bias


def batch_of(product: int, batches: int) -> range:
    """Where a batch or an expert finds its part of a tensor. A tensor of one batch serves them all."""
    return range(product, product + 1) if batches > 1 else range(1)


@dataclass(frozen=True)
class Operand:
    name: str
    data: Tensor
    scales: Tensor | None
    group: int  # elements along K that share a scale
    widened: bool = False

    @property
    def batches(self) -> int:
        return len(self.data.addresses)

    @property
    def extent(self) -> range:
        """The rows of A, or the columns of B."""
        return range(self.data.addresses.shape[1])

    def folded(self) -> tuple["Operand", int]:
        data, moved_bits = self.data.folded()
        scales, moved_scale_bits = self.scales.folded() if self.scales else (None, 0)
        return replace(self, data=data, scales=scales), moved_bits + moved_scale_bits


class Launch:
    def __init__(self, problem: Matmul | Grouped, chip: Chip, plan: MatmulPlan, inputs: Inputs) -> None:
        self.chip, self.plan, self.k = chip, plan, range(problem.k)
        self.cube, self.out_bits = DTYPES[problem.dtype], DTYPES[problem.out_dtype].bits
        # A fractal is 16 by 32 bytes, and a transposing load takes it in squares. MX scales come two at a time.
        square = 1 if problem.trans_b and not problem.trans_a else 16
        self.k_step = 64 if self.cube.scale_group else max(square, 256 // self.cube.bits)
        self.a, self.b = _stored(problem, inputs)
        self.bias = None if inputs.bias is None else Tensor(inputs.bias[:, :, None], WORD_BITS)
        self.fold_bits = 0
        self._batch = 1 if isinstance(problem, Grouped) else problem.batch
        self._fold()

        # Each product is a batch or an expert, with the rows of A and C that it covers.
        if isinstance(problem, Grouped):
            self.products = [range(*ends) for ends in pairwise(accumulate(problem.rows, initial=0))]
        else:
            self.products = [self.a.extent] * max(self.a.batches, self.b.batches)
        self.grouped = isinstance(problem, Grouped) and sum(map(bool, self.products)) > 1
        shape = (self._batch if plan.fold == "none" else 1, len(self.a.extent), len(self.b.extent))
        self._result: Array = np.zeros(shape)
        self._writes: Array = np.zeros(shape)

        self.l2 = L2(chip)
        for operand in (self.b, self.a):
            for tensor in (operand.data, operand.scales):
                if tensor and operand.name in problem.warm:
                    self.l2.warm(tensor)

    def write(self, product: int, rows: range, columns: range, values: Array) -> None:
        place = index(batch_of(product, len(self._result)), rows, columns)
        self._result[place] = values
        self._writes[place] += 1

    def finish(self) -> tuple[Array, Array]:
        """C as [batch, M, N], and how often each of its elements was written."""
        if self.plan.fold != "n":
            shape = (self._batch, -1, len(self.b.extent))
            return self._result.reshape(shape), self._writes.reshape(shape)
        result, writes = (
            each.reshape(len(self.a.extent), self._batch, -1).swapaxes(0, 1) for each in (self._result, self._writes)
        )
        self.fold_bits += 0 if result.flags.c_contiguous else result.size * self.out_bits
        return result, writes

    def _fold(self) -> None:
        if self.plan.fold == "none":
            return
        if self._batch == 1 or (self.b if self.plan.fold == "m" else self.a).batches > 1:
            raise InputError(f"the plan folds into {self.plan.fold.upper()}, but there is no such broadcast batch")
        if self.plan.fold == "m":
            self.a, self.fold_bits = self.a.folded()
        else:
            self.b, self.fold_bits = self.b.folded()
            if self.bias:
                self.bias = Tensor(np.tile(self.bias.cells, self._batch)[None, :, None], WORD_BITS)


def _stored(problem: Matmul | Grouped, inputs: Inputs) -> tuple[Operand, Operand]:
    """Scales lie the same way round as their operand. Those of MX are bytes; others have the type of their product."""
    activations, weights = DTYPES[problem.dtype], DTYPES[problem.b_dtype]
    group_a, group_b = scale_groups(problem)
    a = Tensor(inputs.a, activations.bits, not problem.trans_a)
    b = Tensor(inputs.b.swapaxes(1, 2), weights.bits, problem.trans_b, problem.b_format == "nz")
    scale_bits = 8 if weights.scale_group else 16 if activations.bits == 16 else WORD_BITS
    a_scales = None if inputs.a_scales is None else Tensor(inputs.a_scales, 8, a.k_contiguous)
    b_scales = None if inputs.b_scales is None else Tensor(inputs.b_scales.swapaxes(1, 2), scale_bits, b.k_contiguous)
    return Operand("a", a, a_scales, group_a), Operand("b", b, b_scales, group_b, widened=weights != activations)
