"""The functions that formulas are written with. Each takes plain numbers and nodes alike."""

from collections.abc import Sequence

from opt_model.algebra.expr import Expr, Rate, Term, divide, span_of

_RATE_STEPS = 512  # a fractional rate is rounded down to within one part in this many


def ceil_div(a: Term, b: Term) -> Term:
    return divide("ceil_div", a, b)


def round_up(value: Term, multiple: Term) -> Term:
    return ceil_div(value, multiple) * multiple


def padding(value: Term, multiple: int) -> Term:
    """What rounding up adds. The clamps change no value; they keep its range tight."""
    return maximum(0, minimum(round_up(value, multiple) - value, multiple - 1))


def _extreme(op: str, terms: tuple[Term, ...]) -> Term:
    best = terms[0]
    for term in terms[1:]:
        (best_lo, best_hi), (lo, hi) = span_of(best), span_of(term)
        if best_hi <= lo or term is best:
            best = best if op == "min" else term
        elif hi <= best_lo:
            best = term if op == "min" else best
        elif isinstance(best, Expr):
            best = best.graph.node(op, best, term)
        elif isinstance(term, Expr):
            best = term.graph.node(op, term, best)
    return best


def minimum(*terms: Term) -> Term:
    return _extreme("min", terms)


def maximum(*terms: Term) -> Term:
    return _extreme("max", terms)


def select(flag: Term, yes: Term, no: Term) -> Term:
    if not isinstance(flag, Expr):
        return yes if flag else no
    if yes == no:
        return yes
    return flag * yes if no == 0 else flag.graph.node("select", flag, yes, no)


def lookup(index: Term, table: Sequence[int]) -> Term:
    """`table[index]`, for what has no closed form. The index's range must lie within the table."""
    return index.graph.node("lookup", index, *map(int, table)) if isinstance(index, Expr) else table[index]


def both(*flags: Term) -> Term:
    return minimum(*flags)


def either(*flags: Term) -> Term:
    return maximum(*flags)


def implies(flag: Term, consequence: Term) -> Term:
    return flag <= consequence


def equal(a: Term, b: Term) -> Term:
    return both(a <= b, b <= a)


def over(amount: Term, rate: Rate) -> Term:
    """`amount / rate`, rounded up, for a rate that need not be whole: bytes over bytes per cycle."""
    if isinstance(rate, Expr):
        return ceil_div(amount, rate)
    scale = 1
    while rate * scale < _RATE_STEPS and rate * scale % 1:
        scale *= 2
    return ceil_div(amount * scale, int(rate * scale))


def share_of(amount: Term, share: Rate) -> Term:
    """`amount * share`, rounded up, for a share that need not be whole."""
    if isinstance(share, Expr):
        return amount * share
    return over(amount, 1 / share) if share > 0 else 0
