"""What the vendor's tiler is given, and what it answers."""

from dataclasses import dataclass, replace
from typing import Literal, Self

from opt_model.hardware import Chip

KIB = 1024


def ceil(x: int, step: int) -> int:
    return -(-x // step)


def up(x: int, step: int = 16) -> int:
    return ceil(x, step) * step


def down(x: int, step: int = 16) -> int:
    return x // step * step


@dataclass(frozen=True, kw_only=True)
class Shape:
    """One call of MatMulV3 or, if `batched`, of BatchMatMulV3. One of the batches is 1, or they are equal."""

    chip: Chip
    m: int
    n: int
    k: int
    size: int  # bytes of one input element
    strict_fp32: bool = False
    batched: bool = False
    batch_a: int = 1
    batch_b: int = 1
    trans_a: bool = False
    trans_b: bool = False
    nz: bool = False
    bias_size: int = 0  # bytes of one bias element; 0 without a bias
    out_size: int = 2

    @property
    def batch(self) -> int:
        return max(self.batch_a, self.batch_b)

    @property
    def same_batch(self) -> bool:
        return self.batch_a == self.batch_b

    @property
    def k_contiguous(self) -> bool:
        """In at least one operand."""
        return not self.trans_a or self.trans_b

    @property
    def half_l0(self) -> int:
        """Elements in one of the two buffers of L0A or L0B."""
        return min(self.chip.l0a_bytes, self.chip.l0b_bytes) // 2 // self.size

    def elements(self, count_bytes: int) -> int:
        return count_bytes // self.size

    def mirrored(self) -> Self:
        """The transposed product, in which A and B have changed places."""
        return replace(
            self,
            m=self.n,
            n=self.m,
            batch_a=self.batch_b,
            batch_b=self.batch_a,
            trans_a=not self.trans_b,
            trans_b=not self.trans_a,
        )


Strategy = Literal[
    "asw", "a_full_load", "b_full_load", "streamk", "iter_batch", "iter_batch_broadcast", "merge_batch", "to_mul"
]


@dataclass(frozen=True, kw_only=True)
class Tiling:
    """The vendor's answer, in elements. A strategy leaves at its default what it does not decide."""

    strategy: Strategy
    base_m: int = 0
    base_n: int = 0
    base_k: int = 0
    l1_k: int = 0
    cores: int = 0
    core_k: int = 0  # StreamK: the K of one core
    tail_pieces: tuple[int, int] = (1, 1)  # along M and N, for each tile of the last round
    l1_buffers: int = 2
    l0c_buffers: int = 1
    through_ub: bool = False
    batch_l1: int = 1
    batch_l0: int = 1
