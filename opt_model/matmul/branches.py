"""The models that compete for a matmul: each branch, with and without folding a broadcast batch."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

from opt_model.algebra import Model, Pins, Term
from opt_model.hardware import Chip, costs
from opt_model.matmul import asw, batched, stream_k
from opt_model.matmul.gemm import Gemm


class _Branch(NamedTuple):
    build: Callable[[Model, Gemm, Chip], None]
    unmet: Callable[[Gemm, Chip], dict[str, str]] = lambda gemm, chip: {}


class Fold(NamedTuple):
    label: str
    gemm: Gemm
    copied_bytes: int  # what has to be laid out anew, before or after the multiplication


_BRANCHES = {
    "asw": _Branch(asw.build),
    "iter_batch": _Branch(batched.build_iter, batched.iter_unmet),
    "merge_batch": _Branch(batched.build_merge, batched.merge_unmet),
    "stream_k": _Branch(stream_k.build, stream_k.unmet),
}


def branch_models(gemm: Gemm, chip: Chip, pins: Pins, target: str | None = None) -> list[Model]:
    """A model for each branch and fold that can apply. If the pins leave none, one that says why."""
    chip.cube_k(gemm.cube.name)
    chosen = [fold for fold in folds(gemm) if pins.get("fold", fold.label) == fold.label]
    if not chosen:
        shared = "B" if pins["fold"] == "m" else "A"
        reason = f"folding into {str(pins['fold']).upper()} needs several batches that share one {shared}"
        return [_impossible(pins, {"fold_needs_broadcast": reason})]
    names = [name for name in _BRANCHES if pins.get("branch", name) == name]
    models = [
        _model(name, fold, chip, pins, target)
        for fold in chosen
        for name in names
        if not _BRANCHES[name].unmet(fold.gemm, chip)
    ]
    return models or [_impossible(pins, _BRANCHES[names[0]].unmet(chosen[-1].gemm, chip))]


def folds(gemm: Gemm) -> Iterator[Fold]:
    """A fold comes first, and so wins a tie: it makes the call a plain matmul."""
    if gemm.batch > 1 and gemm.b.batch == 1:
        # [batch, M, K] already is [batch * M, K]. Stored transposed, the batches have to be interleaved.
        copied = 0 if gemm.a.k_contiguous else gemm.batch * gemm.a_bytes
        yield Fold("m", replace(gemm, rows=(gemm.batch * gemm.m,), a=replace(gemm.a, batch=1)), copied)
    if gemm.batch > 1 and gemm.a.batch == 1:
        # The same holds for B; and the result comes out as [M, batch, N], where [batch, M, N] is wanted.
        in_place = gemm.b.k_contiguous != gemm.b.nz  # NZ stores the contiguous axis outermost
        moved = gemm.b.nz * gemm.b_scale_bytes if in_place else gemm.b_bytes
        copied = gemm.batch * moved + (0 if gemm.m == 1 else gemm.out_bytes)
        yield Fold("n", replace(gemm, n=gemm.batch * gemm.n, b=replace(gemm.b, batch=1)), copied)
    yield Fold("none", gemm, 0)


def _model(name: str, fold: Fold, chip: Chip, pins: Pins, target: str | None) -> Model:
    model = Model(name if fold.label == "none" else f"{name} folded into {fold.label.upper()}", pins)
    model.derive("branch", name)
    model.derive("fold", fold.label)
    _BRANCHES[name].build(model, fold.gemm, chip)
    if fold.copied_bytes:
        model.counts["fold_bytes"] = fold.copied_bytes
        model.cost += _copy_cycles(chip, fold.copied_bytes)
    if target is not None:
        from opt_model.matmul.targets import restrict

        restrict(model, fold.gemm, chip, target)
    return model


def _copy_cycles(chip: Chip, copied_bytes: int) -> Term:
    """A kernel of its own, in which all cores read the bytes and write them again."""
    writing = costs.fixpipe_cycles(chip, -(-copied_bytes // chip.cores), 1)
    starting = costs.launch_cycles(chip) + costs.rounded(chip.core_start_cycles)
    return starting + costs.shared_read_cycles(chip, copied_bytes, copied_bytes) + writing


def _impossible(pins: Pins, reasons: dict[str, str]) -> Model:
    model = Model(str(pins.get("branch", "matmul")), pins)
    for name, reason in reasons.items():
        model.require(name, 0, reason)
    return model
