"""The notes' procedures as functions in claims. They have no closed form, and run once their arguments are known."""

from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import ClassVar

import sympy

from derivations.symbols import Sym
from opt_model.algebra import Term
from opt_model.baselines.published_bmm import Job, decide
from opt_model.baselines.published_tail import Rates, Timed, Waves, best
from opt_model.errors import InputError, whole


class Procedure(sympy.Function):  # type: ignore[misc]
    label: ClassVar[str]  # its name in claims files


class DecidedShare(Procedure):
    """Of (batch, m, n, k): the share of the result that the plan of the bmm note's `decide` computes."""

    label = "decided_share"
    is_nonnegative = True

    @classmethod
    def eval(cls, *sizes: Sym) -> Sym:
        if not all(size.is_number for size in sizes):
            return None
        batch, m, n, k = (whole("a size", _whole(size)) for size in sizes)
        if (chosen := decide(Job(batch, m, n, k))) is None:
            return sympy.S.Zero
        axes = {"batches": batch, "rows": m, "columns": n}
        return sympy.Mul(*(1 - sympy.Rational(count, axes[axis]) for axis, count in chosen.dropped.items()))


class Aligned(Procedure):
    """Of (m, n, k, tile_m, tile_n, beyond_l2): a tail strategy's time at its best aligned tile, in main blocks.

    The arguments go on with the chip: its cores, its FLOPs, L2 bytes and HBM bytes per cycle, and L0C's bytes.
    """

    strategy: ClassVar[Callable[[Waves, Term, Term], Timed]]
    is_positive = True

    @classmethod
    def eval(cls, *args: Sym) -> Sym:
        if not all(arg.is_number for arg in args):
            return None
        job = waves_of(_whole(args[0]), _whole(args[1]), args[2:])
        seconds = best(job, cls.strategy).seconds
        return sympy.Rational(int(seconds / job.tick_seconds), job.main_ticks)


class AlignedA1b(Aligned):
    label, strategy = "aligned_a1b", Waves.a1b


class AlignedB(Aligned):
    label, strategy = "aligned_b", Waves.b


class AlignedGeneralB(Aligned):
    label, strategy = "aligned_general_b", Waves.general_b


STRATEGIES = (AlignedA1b, AlignedB, AlignedGeneralB)


def _whole(number: Sym) -> int:
    if not number.is_Integer:
        raise InputError("the notes' procedures take whole numbers")
    return int(number)


def waves_of(m: Term, n: Term, others: Sequence[Sym]) -> Waves:
    k, tile_m, tile_n, beyond_l2, cores = map(_whole, others[:5])
    if not all(rate.is_Rational and rate > 0 for rate in others[5:8]):
        raise InputError("the aligned strategies need a chip whose rates are positive fractions")
    flops, l2_bytes, hbm_bytes = (Fraction(rate.p, rate.q) for rate in others[5:8])
    rates = Rates(cores, flops, l2_bytes, hbm_bytes, _whole(others[8]) // 4)
    return Waves(m, n, k, tile_m, tile_n, beyond_l2=bool(beyond_l2), rates=rates)
