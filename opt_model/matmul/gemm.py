"""A matmul as the model sees it: sizes, and a description of each operand."""

from dataclasses import dataclass
from functools import cached_property

from opt_model.algebra import Term, ceil_div, round_up
from opt_model.dtypes import Dtype
from opt_model.hardware import Chip
from opt_model.hardware.costs import FRACTAL

ACCUMULATOR_BITS = 32
BIAS_BYTES = 4  # the bias table holds fp32 or int32


@dataclass(frozen=True, kw_only=True)
class Operand:
    """An input in global memory. Its *extent* is its side other than K: M for A, and N for B."""

    bits: int
    batch: int
    k_contiguous: bool
    scale_group: int = 0  # elements along K that share a scale; 0 without scales
    scale_bits: int = 0
    warm: bool = False
    nz: bool = False
    widened: bool = False  # a Vector core converts it to the Cube's dtype on the way to L1

    def scale_bytes(self, extent: Term, k: Term) -> Term:
        return extent * ceil_div(k, self.scale_group) * (self.scale_bits // 8) if self.scale_group else 0

    def stored_bytes(self, extent: Term, k: Term) -> Term:
        return ceil_div(extent * k * self.bits, 8) + self.scale_bytes(extent, k)


@dataclass(frozen=True)
class Gemm:
    rows: tuple[int, ...]  # M; or, for a grouped matmul, each expert's rows in falling order
    n: int
    k: int
    a: Operand
    b: Operand
    cube: Dtype  # what the Cube multiplies
    out_bits: int
    bias: bool

    @property
    def m(self) -> int:
        return self.rows[0]

    @property
    def batch(self) -> int:
        return max(self.a.batch, self.b.batch)

    @property
    def grouped(self) -> bool:
        return len(self.rows) > 1

    @cached_property
    def k_step(self) -> int:
        """K is cut in multiples of this."""
        if self.cube.scale_group:
            return 64
        only_b_transposed = self.a.k_contiguous and self.b.k_contiguous
        return self.cube.k0 if only_b_transposed else max(FRACTAL, self.cube.k0)

    @cached_property
    def padded(self) -> tuple[int, int, int]:
        """M, N and K as the Cube holds them."""
        return self.m + -self.m % FRACTAL, self.n + -self.n % FRACTAL, self.k + -self.k % self.k_step

    @cached_property
    def a_bytes(self) -> int:
        """One batch of A, over all groups."""
        return _known(self.a.stored_bytes(sum(self.rows), self.k))

    @cached_property
    def b_bytes(self) -> int:
        """One batch or one group of B."""
        return _known(self.b.stored_bytes(self.n, self.k))

    @property
    def b_scale_bytes(self) -> int:
        return _known(self.b.scale_bytes(self.n, self.k))

    @property
    def input_bytes(self) -> int:
        return self.a.batch * self.a_bytes + self.b.batch * len(self.rows) * self.b_bytes

    @property
    def warm_bytes(self) -> int:
        return self.a.warm * self.a.batch * self.a_bytes + self.b.warm * self.b.batch * len(self.rows) * self.b_bytes

    @property
    def out_bytes(self) -> int:
        return self.batch * sum(self.rows) * self.n * self.out_bits // 8

    def cube_bytes(self, extent: Term, k: Term) -> Term:
        """A block of either operand in the Cube's dtype, as L0A and L0B hold it."""
        return ceil_div(extent * k * self.cube.bits, 8)

    def l1_bytes(self, operand: Operand, extent: Term, k: Term) -> Term:
        """A block in L1. Scales stay beside it, unless widening has already applied them."""
        applied = operand.widened and self.cube.bits > 8
        scale_bytes = operand.scale_bytes(extent, k) + self.straddled_scale_bytes(operand, extent)
        return self.cube_bytes(extent, k) + (0 if applied else scale_bytes)

    def straddled_scale_bytes(self, operand: Operand, extent: Term) -> Term:
        """A piece of K that can start inside a group of scales needs one more row of them."""
        may_straddle = operand.scale_group and self.k_step < self.k and self.k_step % operand.scale_group != 0
        return operand.scale_bytes(extent, 1) if may_straddle else 0

    def total_cube_cycles(self, chip: Chip) -> int:
        """All the Cube's work, with each side padded to whole fractals."""
        fractals = sum(ceil_div(rows, FRACTAL) for rows in self.rows) * ceil_div(self.n, FRACTAL)
        return _known(self.batch * fractals * ceil_div(self.k, chip.cube_k(self.cube.name)))

    def floor_cycles(self, chip: Chip) -> int:
        """The longer of the useful multiplications at the Cube's peak, and the unavoidable bytes at HBM's."""
        macs = self.batch * sum(self.rows) * self.n * self.k
        cube = macs // (FRACTAL * FRACTAL * chip.cube_k(self.cube.name) * chip.cores)
        hbm_bytes = self.input_bytes - min(self.warm_bytes, chip.l2_bytes) + max(0, self.out_bytes - chip.l2_bytes)
        return max(1, cube, int(hbm_bytes / chip.hbm_peak_rate))

    def padded_k(self, k: Term) -> Term:
        return round_up(k, self.k_step)


def _known(size: Term) -> int:
    assert isinstance(size, int)
    return size
