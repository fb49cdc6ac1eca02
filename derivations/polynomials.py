"""The two costly things that the prover asks of SymPy's polynomials. Answers are kept, since its cases repeat them."""

from collections.abc import Iterable
from functools import lru_cache
from itertools import pairwise
from math import prod
from typing import Any, TypeAlias

import sympy
from sympy.polys.rings import ring

Poly: TypeAlias = Any  # an element of a SymPy ring over the integers
Signs = frozenset[int]

_Terms = frozenset[tuple[tuple[int, ...], int]]


def factor_list(poly: Poly) -> tuple[int, list[tuple[Poly, int]]]:
    """A constant, and irreducible factors with their powers. Each has a positive leading coefficient."""
    if poly.is_ground:
        return poly.LC, []
    used = [i for i, degree in enumerate(poly.degrees()) if degree]
    if any(poly.degree(i) == 1 and poly.coeff_wrt(i, 1).is_ground for i in used):
        content, factor = poly.primitive()
        return (content, [(factor, 1)]) if factor.LC > 0 else (-content, [(-factor, 1)])

    def widened(powers: tuple[int, ...]) -> tuple[int, ...]:
        by_index = dict(zip(used, powers, strict=True))
        return tuple(by_index.get(i, 0) for i in range(poly.ring.ngens))

    constant, factors = _factored(
        frozenset((tuple(powers[i] for i in used), c) for powers, c in poly.items()), len(used)
    )
    return constant, [(poly.ring({widened(powers): c for powers, c in f.items()}), power) for f, power in factors]


@lru_cache(maxsize=4096)
def _factored(terms: _Terms, variables: int) -> tuple[int, list[tuple[Poly, int]]]:
    """SymPy is much faster in a ring without idle variables."""
    constant, factors = ring(f"x:{variables}", sympy.ZZ)[0](dict(terms)).factor_list()
    return constant, factors


def solvable(rules: Iterable[tuple[Poly, Signs]], i: int) -> bool:
    """Whether irreducible polynomials in variable `i` alone can take the given signs together."""
    return _solvable(frozenset((frozenset(((p[i],), c) for p, c in poly.items()), signs) for poly, signs in rules))


@lru_cache(maxsize=4096)
def _solvable(rules: frozenset[tuple[_Terms, Signs]]) -> bool:
    """Signs change only at roots, which are isolated exactly."""
    curves = [(sympy.Poly.from_dict(dict(terms), sympy.Symbol("x")), signs) for terms, signs in rules]
    whole, width = prod((curve for curve, _ in curves[1:]), start=curves[0][0]), sympy.Rational(1)
    while True:
        spans = [span for span, _ in whole.intervals(eps=width)]
        if all(left[1] < right[0] for left, right in pairwise(spans)):
            break
        width /= 1024
    between = [(left[1] + right[0]) / 2 for left, right in pairwise(spans)]
    samples = [spans[0][0] - 1, *between, spans[-1][1] + 1] if spans else [0]
    cells = [[int(sympy.sign(curve.eval(sample))) for curve, _ in curves] for sample in samples]
    # An irreducible polynomial has simple roots, so it is zero exactly where it changes sign.
    roots = [[a if a == b else 0 for a, b in zip(*pair, strict=True)] for pair in pairwise(cells)]
    return any(all(sign in signs for sign, (_, signs) in zip(row, curves, strict=True)) for row in cells + roots)
