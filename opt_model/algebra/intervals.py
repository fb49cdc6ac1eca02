"""The range of each operation's result, given the ranges of its operands, in Python integers."""

from collections.abc import Callable

Span = tuple[int, int]


def _mul(a: Span, b: Span) -> Span:
    if a[0] >= 0 and b[0] >= 0:
        return a[0] * b[0], a[1] * b[1]
    corners = [x * y for x in a for y in b]
    return min(corners), max(corners)


def _floor_div(a: Span, b: Span) -> Span:
    if b[0] < 1:
        raise ZeroDivisionError("a divisor can be zero or negative")
    return a[0] // b[a[0] >= 0], a[1] // b[a[1] < 0]


def _ceil_div(a: Span, b: Span) -> Span:
    lo, hi = _floor_div((a[0] - 1, a[1] - 1), b)
    return lo + 1, hi + 1


def _select(flag: Span, yes: Span, no: Span) -> Span:
    if flag[0] == flag[1]:
        return yes if flag[0] else no
    return min(yes[0], no[0]), max(yes[1], no[1])


def _lookup(index: Span, *entries: Span) -> Span:
    if index[0] < 0 or index[1] >= len(entries):
        raise IndexError("an index can leave its table")
    within = entries[index[0] : index[1] + 1]
    return min(within)[0], max(within)[0]


RULES: dict[str, Callable[..., Span]] = {
    "add": lambda a, b: (a[0] + b[0], a[1] + b[1]),
    "sub": lambda a, b: (a[0] - b[1], a[1] - b[0]),
    "mul": _mul,
    "floor_div": _floor_div,
    "ceil_div": _ceil_div,
    "min": lambda a, b: (min(a[0], b[0]), min(a[1], b[1])),
    "max": lambda a, b: (max(a[0], b[0]), max(a[1], b[1])),
    "le": lambda a, b: (int(a[1] <= b[0]), int(a[0] <= b[1])),
    "select": _select,
    "lookup": _lookup,
}
