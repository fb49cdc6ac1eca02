"""What each kernel library can run, as constraints on the plan. docs/exports.md gives the source of each rule."""

from collections.abc import Callable
from typing import NamedTuple

from opt_model.algebra import Model, Term, both, ceil_div, either, equal, minimum
from opt_model.errors import InputError, one_of
from opt_model.hardware import Chip
from opt_model.hardware.costs import FRACTAL
from opt_model.matmul.gemm import Gemm

ARCH35_BAND = 4


class _Limits(NamedTuple):
    """Adds one target's constraints to one model, each named `<target>_<what>`."""

    model: Model
    target: str

    def __call__(self, field: str) -> Term:
        return self.model.fields[field].term

    def require(self, what: str, holds: Term, rule: str) -> None:
        self.model.require(f"{self.target}_{what}", holds, f"{self.target} {rule}")

    def allow(self, field: str, *labels: str) -> None:
        term, known = self.model.fields[field]
        holds = either(0, *(equal(term, known.index(label)) for label in labels if label in known))
        if field in self.model.pins:  # settled here, because intervals cannot see that two flags contradict
            holds = int(self.model.pins[field] in labels)
        self.require(field, holds, f"runs only {field} = {' or '.join(labels)}")

    def refuse(self, applies: bool, what: str) -> None:
        if applies:
            raise InputError(f"{self.target} has no kernel for {what}; `--export header` holds any plan")


def restrict(model: Model, gemm: Gemm, chip: Chip, target: str) -> None:
    target = one_of("target", target, TARGETS)
    limits = _Limits(model, target)
    limits.refuse(gemm.b.widened, "weights that are narrower than the activations")
    _RULES[target](limits, gemm, chip)
    # A launch is one kernel, so a fold must be a mere view of the tensors.
    is_view = "fold_bytes" not in model.counts
    limits.require("fold", int(is_view), "cannot run a fold that copies an operand or the result")


def _plain_tiles(limits: _Limits) -> None:
    """Whole tiles dealt in turn to the cores, each loaded, multiplied over all of K and written out."""
    for field, label in (("branch", "asw"), ("tail", "none"), ("resident", "none"), ("output", "direct")):
        limits.allow(field, label)


def _whole_steps(limits: _Limits) -> None:
    l1_k, base_k = limits("l1_k"), limits("base_k")
    limits.require("step_k", ceil_div(l1_k, base_k) * base_k <= l1_k, "needs l1_k to be a multiple of base_k")


def _catlass(limits: _Limits, gemm: Gemm, chip: Chip) -> None:
    limits.refuse(bool(gemm.a.scale_group or gemm.b.scale_group), "scales along K in its ping-pong template")
    _plain_tiles(limits)
    for field in ("base_m", "base_n", "base_k", "l1_k"):
        aligned = limits(field) <= limits(field) // gemm.cube.k0 * gemm.cube.k0
        limits.require(f"{field}_alignment", aligned, f"needs {field} to be a multiple of 32 bytes")
    limits.require("l1_stages", 2 * limits("l1_buffers") + gemm.bias <= 8, "has 8 events for A, B and the bias in L1")


def _tcube(limits: _Limits, gemm: Gemm, chip: Chip) -> None:
    limits.refuse(gemm.grouped, "a grouped matmul")
    limits.refuse(bool(gemm.a.scale_group or gemm.b.scale_group), "scales along K")
    _plain_tiles(limits)
    _whole_steps(limits)
    limits.require("l1_buffers", limits("l1_buffers") <= 2, "has one or two L1 buffers")


def _arch35(limits: _Limits, gemm: Gemm, chip: Chip) -> None:
    limits.refuse(chip.family != "950", f"{chip.name}, which is not a 950")
    limits.refuse(gemm.grouped, "a grouped matmul")
    limits.refuse(gemm.cube.bits < 16, f"{gemm.cube.name}: its MatMulV3 structs are for 16- and 32-bit inputs")
    limits.require("l0_buffers", limits("l0_buffers") >= 2, "always uses both halves of L0A and L0B")
    (branch,) = limits.model.fields["branch"].labels
    if gemm.a.batch != gemm.b.batch:
        limits.allow("branch", "asw")
    if gemm.batch > 1 and branch in ("asw", "merge_batch"):
        limits.allow("output", "direct")
    if branch != "iter_batch":
        _whole_steps(limits)
    _arch35_buffers(limits, gemm, branch)
    if branch in ("asw", "stream_k"):
        tile_rows, band = ceil_div(gemm.m, limits("base_m")), limits("band")
        same_order = both(band >= minimum(ARCH35_BAND, tile_rows), minimum(band, tile_rows) <= ARCH35_BAND)
        limits.require("band", same_order, f"visits tiles in bands of {ARCH35_BAND} rows")
        _arch35_tail(limits, gemm, branch)


def _arch35_buffers(limits: _Limits, gemm: Gemm, branch: str) -> None:
    l1_buffers, l0c_buffers = limits("l1_buffers"), limits("l0c_buffers")
    if branch == "asw":
        # A broadcast batch goes through the high-level API, unless the shared operand stays in L1.
        may_have_four = either(limits("resident") >= 1, gemm.a.batch == gemm.b.batch)
        legal = either(equal(l1_buffers, 2), both(l1_buffers >= 4, may_have_four))
        limits.require("l1_buffers", legal, "has two L1 buffers, or four unless it streams a broadcast operand")
    else:
        in_l0c = 1 if branch == "stream_k" else 2
        limits.require("l1_buffers", equal(l1_buffers, 2), f"runs {branch} with l1_buffers = 2")
        limits.require("l0c_buffers", equal(l0c_buffers, in_l0c), f"runs {branch} with l0c_buffers = {in_l0c}")


def _arch35_tail(limits: _Limits, gemm: Gemm, branch: str) -> None:
    if gemm.batch > 1:
        limits.allow("tail", "none")
        if branch == "stream_k":
            limits.require("batched_split", limits.model.counts["waves"] <= 1, "splits a batch's K in one wave only")
        return
    limits.allow("tail", "none", "split")
    for axis in "mn":  # the struct holds a number of cuts, from which the kernel derives equal pieces
        base, piece = limits(f"base_{axis}"), limits(f"tail_{axis}")
        even = either(piece >= base, (piece - FRACTAL) * ceil_div(base, piece) < base)
        limits.require(f"tail_{axis}", even, f"cuts base_{axis} into equal pieces")
    keeps_a = equal(limits("resident"), 1)
    limits.require(
        "resident_output", keeps_a + limits("output") <= 1, "writes straight from Fixpipe when A is resident"
    )
    for axis, resident in (("m", keeps_a), ("n", limits("resident") >= 2)):
        uncut = limits(f"tail_{axis}") >= limits(f"base_{axis}")
        limits.require(f"resident_tail_{axis}", resident <= uncut, "does not cut the tail along a resident operand")


def _triton(limits: _Limits, gemm: Gemm, chip: Chip) -> None:
    _plain_tiles(limits)
    limits.require("l1_buffers", limits("l1_buffers") <= 2, "has one L1 buffer, or two with multibuffer")
    for field in ("base_m", "base_n", "l1_k"):
        is_power = either(*(equal(limits(field), 1 << bits) for bits in range(3, 16)))
        limits.require(f"{field}_power_of_two", is_power, f"needs {field} to be a power of two, for tl.arange")


_RULES: dict[str, Callable[[_Limits, Gemm, Chip], None]] = {
    "catlass": _catlass,
    "tcube": _tcube,
    "arch35": _arch35,
    "triton": _triton,
}
TARGETS = tuple(_RULES)
