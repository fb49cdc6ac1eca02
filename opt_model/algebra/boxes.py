"""Interval arithmetic over many boxes at once, compiled to a straight line of NumPy calls.

Only the ends of each interval that the answer depends on are computed, and a register is reused once it is dead,
so that a pass stays in the processor's cache.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from opt_model.algebra.evaluate import spans_over
from opt_model.algebra.expr import Expr, Term, reachable, span_of

Ints = NDArray[np.int64]
_Instruction = tuple[Any, int, int, int]  # a NumPy function, the slots of its operands, and that of its result
LOWER, UPPER = 0, 1
_INT64_SAFE = 2**61  # leaves room for the differences inside one operation
_MONOTONE = {"add": np.add, "min": np.minimum, "max": np.maximum}
_REGISTER_CELLS = 1 << 21


class BoxProgram:
    """Computes one end of each wanted term. A box is a row: the lower ends of `leaves`, then their upper ends."""

    def __init__(self, leaves: Sequence[Expr], wanted: Sequence[tuple[Term, int]]) -> None:
        self.leaves = leaves
        self.nodes = reachable(term for term, _ in wanted)
        self._may_overflow = any(max(-node.span[0], node.span[1]) >= _INT64_SAFE for node in self.nodes)
        self._slots: list[int | None] = [None] * (2 * len(leaves))  # a constant's value; None for a row of boxes
        self._constants: dict[int, int] = {}
        self._live: tuple[dict[Term, int], dict[Term, int]] = (
            {leaf: i for i, leaf in enumerate(leaves)},
            {leaf: len(leaves) + i for i, leaf in enumerate(leaves)},
        )
        self._free: list[int] = []
        self._scratch = self._register(), self._register()
        self._results = [self._slot(term, end) for term, end in wanted]
        self._code: list[_Instruction] = []
        # Compiled backwards, where a value's last use comes first and its definition frees its register.
        for node in reversed(self.nodes):
            for end in (LOWER, UPPER) if node.args else ():
                if (out := self._live[end].pop(node, None)) is not None:
                    self._free.append(out)
                    self._code += reversed(self._instructions(node, end, out))
        self._code.reverse()
        self._rows = [i for i, value in enumerate(self._slots) if value is None]
        self._may_overflow |= any(abs(value) >= _INT64_SAFE for value in self._constants)
        self._values: dict[Any, list[Any]] = {}

    def __call__(self, boxes: Ints) -> list[Ints]:
        batch = max(64, _REGISTER_CELLS // len(self._rows))
        if len(boxes) > batch:
            parts = [self(boxes[start : start + batch]) for start in range(0, len(boxes), batch)]
            return [np.concatenate(pieces) for pieces in zip(*parts, strict=True)]
        dtype = object if self._may_overflow and self._overflows(boxes) else np.int64
        if dtype not in self._values:
            self._values[dtype] = [None if value is None else np.array(value, dtype) for value in self._slots]
        values = self._values[dtype].copy()
        registers: Ints = np.empty((len(self._rows), len(boxes)), dtype)
        registers[: boxes.shape[1]] = boxes.T
        for slot, row in zip(self._rows, registers, strict=True):
            values[slot] = row
        for function, a, b, out in self._code:
            function(values[a], values[b], out=values[out])
        return [values[slot] + np.zeros(len(boxes), np.int64) for slot in self._results]

    def _overflows(self, boxes: Ints) -> bool:
        """Whether these boxes need Python's integers, which are exact at any size and thirty times slower."""
        spans = spans_over(self.nodes, hull(self.leaves, boxes))
        ends = [*self._constants, *(end for span in spans.values() for end in span)]
        return max(map(abs, ends)) >= _INT64_SAFE

    def _instructions(self, node: Expr, end: int, out: int) -> list[_Instruction]:
        slot, op, other = self._slot, node.op, 1 - end
        a, b = node.args[:2]
        if op in _MONOTONE:
            return [(_MONOTONE[op], slot(a, end), slot(b, end), out)]
        if op == "sub":
            return [(np.subtract, slot(a, end), slot(b, other), out)]
        if op == "lookup":
            return [(_TableRange(node.args[1:], end), slot(a, LOWER), slot(a, UPPER), out)]
        if op == "le":
            return [(np.less_equal, slot(a, other), slot(b, end), out)]
        x, y = self._scratch
        extreme = np.maximum if end == UPPER else np.minimum
        if op == "select":
            no = slot(node.args[2], end)
            return [
                (np.subtract, slot(b, end), no, x),
                (np.multiply, slot(a, LOWER), x, y),
                (np.multiply, slot(a, UPPER), x, x),
                (extreme, x, y, x),
                (np.add, x, no, out),
            ]
        signed = span_of(a)[0] < 0 or span_of(b)[0] < 0
        if op == "mul":
            if not signed:
                return [(np.multiply, slot(a, end), slot(b, end), out)]
            code: list[_Instruction] = [(np.multiply, slot(a, LOWER), slot(b, LOWER), x)]
            for a_end, b_end, result in ((LOWER, UPPER, x), (UPPER, LOWER, x), (UPPER, UPPER, out)):
                code += [(np.multiply, slot(a, a_end), slot(b, b_end), y), (extreme, x, y, result)]
            return code
        return self._division(node, end, out, extreme if signed else None)

    def _division(self, node: Expr, end: int, out: int, extreme: Any) -> list[_Instruction]:
        """With `extreme`, the dividend may be negative, and either end of the divisor may give the answer."""
        slot, (a, b), (x, y) = self._slot, node.args, self._scratch
        code: list[_Instruction] = []
        if node.op == "floor_div":
            dividend = slot(a, end)
        elif not isinstance(b, Expr):
            return [(np.add, slot(a, end), slot(b - 1, end), x), (np.floor_divide, x, slot(b, end), out)]
        elif isinstance(a, Expr):
            code.append((np.subtract, slot(a, end), slot(1, end), dividend := x))
        else:
            dividend = slot(a - 1, end)
        if extreme is None:
            code.append((np.floor_divide, dividend, slot(b, 1 - end), out))
        else:
            code.append((np.floor_divide, dividend, slot(b, LOWER), y))
            code += [(np.floor_divide, dividend, slot(b, UPPER), x), (extreme, x, y, out)]
        if node.op == "ceil_div":  # ceil(a / b) = floor((a - 1) / b) + 1
            code.append((np.add, out, slot(1, end), out))
        return code

    def _slot(self, term: Term, end: int) -> int:
        if isinstance(term, Expr):
            live = self._live[end]
            if term not in live:
                live[term] = self._free.pop() if self._free else self._register()
            return live[term]
        if term not in self._constants:
            self._constants[term] = len(self._slots)
            self._slots.append(int(term))
        return self._constants[term]

    def _register(self) -> int:
        self._slots.append(None)
        return len(self._slots) - 1


class _TableRange:
    """The least or greatest entry between two indices, from the two runs of 2^k entries that cover them."""

    def __init__(self, table: Sequence[Term], end: int) -> None:
        self._extreme = np.maximum if end == UPPER else np.minimum
        runs = [np.array(table)]
        while (half := 1 << len(runs) - 1) * 2 <= len(table):
            runs.append(self._extreme(runs[-1], np.roll(runs[-1], -half)))
        self._runs = np.concatenate(runs)
        levels = np.frexp(np.arange(1, len(table) + 1))[1].astype(np.int64) - 1  # by the width of the range
        self._first, self._last = levels * len(table), levels * len(table) + 1 - (1 << levels)

    def __call__(self, lo: Ints, hi: Ints, out: Ints) -> None:
        lo, hi = np.asarray(lo, np.int64), np.asarray(hi, np.int64)
        first, last = self._first.take(width := hi - lo) + lo, self._last.take(width) + hi
        out[:] = self._extreme(self._runs.take(first), self._runs.take(last))


def hull(leaves: Sequence[Expr], boxes: Ints) -> dict[str, tuple[int, int]]:
    """Each leaf's range over all of `boxes`."""
    lower, upper = boxes[:, : len(leaves)].min(axis=0), boxes[:, len(leaves) :].max(axis=0)
    return {
        leaf.name: span for leaf, span in zip(leaves, zip(lower.tolist(), upper.tolist(), strict=True), strict=True)
    }
