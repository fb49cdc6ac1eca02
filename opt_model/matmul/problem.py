"""The matmul problems that users state."""

from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

from opt_model.algebra import Model, Pins
from opt_model.dtypes import DTYPES, INPUT_DTYPES, OUTPUT_DTYPES, WEIGHT_DTYPES
from opt_model.errors import InputError, flag, one_of, shown, whole
from opt_model.hardware import Chip
from opt_model.matmul.branches import branch_models
from opt_model.matmul.gemm import Gemm, Operand
from opt_model.matmul.plan import MatmulPlan
from opt_model.problem import Problem

MAX_MACS = 2**60
MAX_GROUPS = 4096

# The narrower weights that a Vector core can widen to each activation dtype.
_WIDENS = {
    "fp16": ("int8", "int4", "fp8", "mxfp8", "mxfp4"),
    "bf16": ("int8", "int4", "fp8", "mxfp8", "mxfp4"),
    "int8": ("int4",),
    "fp8": ("mxfp4",),
    "mxfp8": ("mxfp4",),
}
_DEFAULT_OUTPUT = {"fp16": "fp16", "fp32": "fp32", "hf32": "fp32"}


@dataclass(frozen=True, kw_only=True)
class _Product(Problem):
    """What plain and grouped matmuls share: how the operands are stored."""

    plan_type: ClassVar[type[Any]] = MatmulPlan
    tile_fields: ClassVar[tuple[str, ...]] = ("base_m", "base_n")

    dtype: str = "bf16"
    out_dtype: str = ""  # follows from dtype
    trans_a: bool = False
    trans_b: bool = False
    bias: bool = False
    b_dtype: str = ""  # the same as dtype
    group_size: int | None = None  # weights along K that share a scale; None for one scale per column
    b_format: str = "nd"
    warm: Sequence[str] = ()  # the operands that are already in L2

    def gemm(self) -> Gemm:
        """The problem as the model sees it."""
        raise NotImplementedError

    def models(self, chip: Chip, pins: Pins, target: str | None = None) -> list[Model]:
        if self.b_dtype in ("fp8", "mxfp8", "mxfp4") and chip.cube_k_fp8 == 0:
            raise InputError(f"{chip.name} has no {self.b_dtype}: neither its Cube nor its Vector cores read it")
        return branch_models(self.gemm(), chip, pins, target)

    def floor_cycles(self, chip: Chip) -> int:
        return self.gemm().floor_cycles(chip)

    def unmeasured(self) -> list[str]:
        features = {
            "widening weights": self.b_dtype != self.dtype,
            "group scales": self.group_size,
            "warm L2": self.warm,
        }
        return [name for name, present in features.items() if present]

    def _check_storage(self, n: int, k: int, macs: int) -> None:
        dtype = one_of("dtype", self.dtype, WEIGHT_DTYPES)
        if dtype not in INPUT_DTYPES:
            raise InputError(f"{dtype} is for weights only; give it as b_dtype")
        warm = [name for name in self.warm.split(",") if name] if isinstance(self.warm, str) else self.warm or ()
        if not isinstance(warm, Iterable):
            raise InputError(f"warm must name operands, such as 'a,b', not {shown(warm)}")
        self._set(
            dtype=dtype,
            out_dtype=one_of("out_dtype", self.out_dtype or _DEFAULT_OUTPUT.get(dtype, "bf16"), OUTPUT_DTYPES),
            b_dtype=one_of("b_dtype", self.b_dtype or dtype, WEIGHT_DTYPES),
            b_format=one_of("b_format", self.b_format, ("nd", "nz")),
            warm=tuple(sorted({one_of("warm operand", name, ("a", "b")) for name in warm})),
            **{name: flag(name, getattr(self, name)) for name in ("trans_a", "trans_b", "bias")},
        )
        if self.b_dtype != dtype and self.b_dtype not in _WIDENS.get(dtype, ()):
            allowed = ", ".join((dtype, *_WIDENS.get(dtype, ())))
            raise InputError(f"no kernel multiplies {dtype} by {self.b_dtype} weights; b_dtype may be {allowed}")
        if self.out_dtype == "int32" and dtype != "int8":
            raise InputError(f"out_dtype int32 needs int8 inputs; {dtype} accumulates in fp32")
        if self.group_size is not None:
            self._check_group_size()
        if self.b_format == "nz":
            self._check_nz(n, k)
        if macs > MAX_MACS:
            raise InputError(f"the problem has {macs:.1e} multiplications, over the limit of 2^60")

    def _check_group_size(self) -> None:
        weights = DTYPES[self.b_dtype]
        self._set(group_size=whole("group_size", self.group_size))
        if weights.bits > 8:
            raise InputError(f"group_size is for quantised weights, and these are {self.b_dtype}; set b_dtype")
        if weights.scale_group and self.group_size != weights.scale_group:
            raise InputError(f"{self.b_dtype} always has a group_size of {weights.scale_group}")
        if self.group_size and self.group_size % 32:
            raise InputError(f"group_size must be a multiple of 32, not {self.group_size}")

    def _check_nz(self, n: int, k: int) -> None:
        outer, inner = (("N", n), ("K", k)) if self.trans_b else (("K", k), ("N", n))
        for (axis, size), multiple in ((outer, 16), (inner, DTYPES[self.b_dtype].k0)):
            if size % multiple:
                raise InputError(
                    f"this {self.b_dtype} weight cannot be stored as NZ: {axis} = {size} is not a multiple of "
                    f"{multiple}; pad it to {size + -size % multiple} or use ND"
                )

    def _gemm(self, rows: tuple[int, ...], n: int, k: int, batch_a: int, batch_b: int) -> Gemm:
        activations, weights = DTYPES[self.dtype], DTYPES[self.b_dtype]
        a = Operand(
            bits=activations.bits,
            batch=batch_a,
            k_contiguous=not self.trans_a,
            scale_group=activations.scale_group,
            scale_bits=8,
            warm="a" in self.warm,
        )
        b = Operand(
            bits=weights.bits,
            batch=batch_b,
            k_contiguous=self.trans_b,
            scale_group=weights.scale_group or self.group_size or 0,
            scale_bits=8 if weights.scale_group else 32 if activations.bits <= 8 else 16,
            warm="b" in self.warm,
            nz=self.b_format == "nz",
            widened=self.b_dtype != self.dtype,
        )
        return Gemm(rows, n, k, a, b, activations, DTYPES[self.out_dtype].bits, self.bias)

    def _operand_lines(self, m: int, n: int, k: int, batches: tuple[int, int, int]) -> list[str]:
        shapes = ((k, m) if self.trans_a else (m, k), (n, k) if self.trans_b else (k, n), (m, n))
        notes = (
            [self.dtype] + ["in L2"] * ("a" in self.warm),
            [self.b_dtype]
            + ["NZ"] * (self.b_format == "nz")
            + [f"groups of {self.group_size}"] * bool(self.group_size)
            + ["in L2"] * ("b" in self.warm),
            [self.out_dtype] + ["with bias"] * self.bias,
        )
        stored = [
            f"{name} {[batch] * (batch > 1) + list(shape)} {' '.join(note)}"
            for name, batch, shape, note in zip("ABC", batches, shapes, notes, strict=True)
        ]
        return [f"{stored[0]}  x  {stored[1]}  ->  {stored[2]}"]


@dataclass(frozen=True)
class Matmul(_Product):
    """`C[m, n] = A[m, k] @ B[k, n]` for each batch. A batch of 1 is broadcast."""

    operator: ClassVar[str] = "matmul"

    m: int
    n: int
    k: int
    _: KW_ONLY
    batch_a: int = 1
    batch_b: int = 1

    def __post_init__(self) -> None:
        self._set(**{name: whole(name, getattr(self, name)) for name in ("m", "n", "k", "batch_a", "batch_b")})
        if 1 not in (self.batch_a, self.batch_b) and self.batch_a != self.batch_b:
            raise InputError(
                f"batches of {self.batch_a} and {self.batch_b} do not broadcast: they must be equal, or one must be 1"
            )
        self._check_storage(self.n, self.k, self.batch * self.m * self.n * self.k)

    @property
    def batch(self) -> int:
        return max(self.batch_a, self.batch_b)

    def gemm(self) -> Gemm:
        return self._gemm((self.m,), self.n, self.k, self.batch_a, self.batch_b)

    def describe(self) -> list[str]:
        title = f"matmul M={self.m} N={self.n} K={self.k}" + f" batch={self.batch}" * (self.batch > 1)
        return [title, *self._operand_lines(self.m, self.n, self.k, (self.batch_a, self.batch_b, self.batch))]


@dataclass(frozen=True)
class Grouped(_Product):
    """One launch over experts: expert i multiplies `rows[i]` rows of A by its own `[k, n]` weight."""

    operator: ClassVar[str] = "grouped"

    n: int
    k: int
    rows: Sequence[int]

    def __post_init__(self) -> None:
        if isinstance(self.rows, str) or not isinstance(self.rows, Iterable):
            raise InputError(f"rows must be a list with a row count for each expert, not {shown(self.rows)}")
        rows = tuple(whole(f"the row count of expert {i}", count, 0) for i, count in enumerate(self.rows))
        whole("the number of experts", len(rows), 1, MAX_GROUPS)
        whole("the sum of rows", sum(rows))
        self._set(n=whole("n", self.n), k=whole("k", self.k), rows=rows)
        self._check_storage(self.n, self.k, sum(rows) * self.n * self.k)

    @classmethod
    def even(cls, n: int, k: int, experts: int, tokens: int, **storage: Any) -> Self:
        """`tokens` rows in all, spread evenly over `experts`."""
        each, extra = divmod(whole("tokens", tokens), whole("experts", experts, 1, MAX_GROUPS))
        return cls(n, k, [each + (i < extra) for i in range(experts)], **storage)

    def gemm(self) -> Gemm:
        return self._gemm(tuple(sorted((count for count in self.rows if count), reverse=True)), self.n, self.k, 1, 1)

    def unmeasured(self) -> list[str]:
        return super().unmeasured() + ["grouped launches"] * (len(self.gemm().rows) > 1)

    def describe(self) -> list[str]:
        used, experts = sum(count > 0 for count in self.rows), len(self.rows)
        title = f"grouped matmul N={self.n} K={self.k}, {sum(self.rows)} rows in {used} of {experts} experts"
        return [title, *self._operand_lines(sum(self.rows), self.n, self.k, (1, experts, 1))]
