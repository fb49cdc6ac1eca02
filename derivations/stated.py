"""The numbers that a claim states, and whether only rounding separates them from the right ones."""

import re
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple

from derivations.finding import Verdict
from derivations.symbols import Sym, exact
from opt_model.algebra.formula import MAX_DIGITS
from opt_model.errors import InputError, shown

NUMBER = re.compile(r"(?<![\w.])([-\u2212]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d{1,3})?)([KM]\b)?", re.ASCII)
_SCALES = {None: 0, "K": 3, "M": 6}
_MOST_ROUNDED_UP = Fraction(2, 100)  # 81.1 may be printed as 82, but 0.01 not as 1


class Printed(NamedTuple):
    value: Sym
    unit: Sym  # of its last digit

    def verdict(self, right: Sym) -> Verdict:
        if (right - self.value).expand() == 0:
            return "holds"
        gap = abs(right - self.value)
        truncated = self.value != 0 and right / self.value > 1
        near = gap <= self.unit / 2 or (gap < self.unit and (truncated or gap <= abs(right) * exact(_MOST_ROUNDED_UP)))
        return "holds_after_rounding" if near else "wrong"


def numbers_in(text: str) -> list[Printed]:
    """Each number of a text such as "8.39M / 2048" or "(82,128]"."""
    found = []
    for match in NUMBER.finditer(text):
        number = Decimal(match[1].replace("\u2212", "-"))
        if len(match[1]) > MAX_DIGITS or abs(number.adjusted()) > MAX_DIGITS:
            raise InputError(f"the number {shown(match[1])} is over the limit of {MAX_DIGITS} digits")
        scale = Fraction(10) ** _SCALES[match[2]]
        found.append(
            Printed(exact(Fraction(number) * scale), exact(Fraction(10) ** int(number.as_tuple().exponent) * scale))
        )
    return found
