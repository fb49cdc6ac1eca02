"""The independent check of a certificate's proof. It shares no arithmetic with the prover, and it never searches.

One rule is trusted: evaluated on intervals, an expression's range holds every value that it takes in the box.
So a leaf is closed if some constraint's range is [0, 0], or if the cost's range starts at the claimed cost or above.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from opt_model.errors import InputError, shown
from opt_model.proof.schema import LEAF, VARIABLE_LETTERS, Branch, Certificate, StoredModel

MAX_VALUE_BITS = 512
MAX_DOMAIN_BITS = 512  # the depth of the deepest possible tree
MAX_WORK = 1 << 34  # the nodes' lengths times the leaves, over all branches
_BIG_INTEGER_SLOWDOWN = 32
_INT64_SAFE = 1 << 61  # leaves room for the sums and differences inside one operation
_CELLS = 1 << 20  # values held at once

Range = tuple[Any, Any]  # two integers, or two arrays with an entry for each box
_OPERANDS = {"add": 2, "sub": 2, "mul": 2, "floor_div": 2, "ceil_div": 2, "min": 2, "max": 2, "le": 2, "select": 3}


class _Numbers(NamedTuple):
    """The operations that differ between integers and arrays of them."""

    least: Callable[[Any, Any], Any]
    most: Callable[[Any, Any], Any]
    from_truth: Callable[[Any], Any]
    table_range: Callable[[list[int], Any, Any], Range]


def _table_range(table: list[int], lo: int, hi: int) -> Range:
    return min(table[lo : hi + 1]), max(table[lo : hi + 1])


def _table_ranges(table: list[int], lo: Any, hi: Any) -> Range:
    """Many boxes share a range of indices, so each distinct one is looked up once."""
    distinct, positions = np.unique((lo * len(table) + hi).astype(np.int64), return_inverse=True)
    ranges = [_table_range(table, *divmod(pair, len(table))) for pair in distinct.tolist()]
    least, most = np.array(ranges, lo.dtype)[positions].T
    return least, most


_INTEGERS = _Numbers(min, max, int, _table_range)
_INT64_ARRAYS = _Numbers(np.minimum, np.maximum, lambda truth: truth.astype(np.int64), _table_ranges)
_EXACT_ARRAYS = _Numbers(np.minimum, np.maximum, lambda truth: truth.astype(np.int64).astype(object), _table_ranges)


class Rejected(Exception):
    """The certificate does not prove its claim."""


def check(certificate: Certificate) -> int:
    """Check that the plan is legal at the claimed cost, and that no point costs less. Returns the leaves checked."""
    roots = [_root_ranges(branch.model) for branch in certificate.branches]
    work = sum(
        len(branch.tree) // 2 * sum(map(len, branch.model.nodes)) * (1 if _fits_int64(root) else _BIG_INTEGER_SLOWDOWN)
        for branch, root in zip(certificate.branches, roots, strict=True)
    )
    if work > MAX_WORK:
        raise InputError("checking it would take more than the limit of 2^34 interval operations")
    _check_plan(certificate, roots)
    return sum(_check_tree(*each, certificate.cycles) for each in zip(certificate.branches, roots, strict=True))


def _apply(op: str, operands: list[Range], signed: bool, kind: _Numbers) -> Range:
    """The range of one operation. Unless `signed`, no operand is negative. Divisors are positive, flags 0 or 1."""
    (a_lo, a_hi), (b_lo, b_hi) = operands[:2]
    least, most, from_truth, table_range = kind
    if op == "add":
        return a_lo + b_lo, a_hi + b_hi
    if op == "sub":
        return a_lo - b_hi, a_hi - b_lo
    if op == "min":
        return least(a_lo, b_lo), least(a_hi, b_hi)
    if op == "max":
        return most(a_lo, b_lo), most(a_hi, b_hi)
    if op == "le":
        return from_truth(a_hi <= b_lo), from_truth(a_lo <= b_hi)
    if op == "lookup":
        return table_range([entry for entry, _ in operands[1:]], a_lo, a_hi)
    if op == "select":
        no_lo, no_hi = operands[2]
        lo, hi = b_lo - no_lo, b_hi - no_hi
        return no_lo + least(a_lo * lo, a_hi * lo), no_hi + most(a_lo * hi, a_hi * hi)
    if op == "mul":
        if not signed:
            return a_lo * b_lo, a_hi * b_hi
        w, x, y, z = a_lo * b_lo, a_lo * b_hi, a_hi * b_lo, a_hi * b_hi
        return least(least(w, x), least(y, z)), most(most(w, x), most(y, z))

    def quotient(a: Any, b: Any) -> Any:
        return (a + (b - 1)) // b if op == "ceil_div" else a // b

    lo, hi = quotient(a_lo, b_hi), quotient(a_hi, b_lo)
    return (least(lo, quotient(a_lo, b_lo)), most(hi, quotient(a_hi, b_hi))) if signed else (lo, hi)


def _root_ranges(model: StoredModel) -> list[Range]:
    """Every node's range over the whole domain, in exact integers. This also checks that the model is well formed."""
    ranges: list[Range] = [(lo, hi) for _, lo, hi in model.variables]
    if any(lo > hi or max(-lo, hi) >= _INT64_SAFE for lo, hi in ranges):
        raise Rejected(f"{model.name!r} has a variable with an empty or oversized range")
    if len(ranges) > len(VARIABLE_LETTERS) or sum((hi - lo).bit_length() for lo, hi in ranges) > MAX_DOMAIN_BITS:
        raise InputError(f"it is over the limit of {len(VARIABLE_LETTERS)} variables or 2^{MAX_DOMAIN_BITS} points")
    for node in model.nodes:
        ranges.append(_root_range(node, ranges))
        if max(-ranges[-1][0], ranges[-1][1]).bit_length() > MAX_VALUE_BITS:
            raise InputError(f"it has a value over the limit of 2^{MAX_VALUE_BITS}")
    used = _claims(model) + [field.node for field in model.fields.values()]
    if not all(0 <= number < len(ranges) for number in used):
        raise Rejected(f"{model.name!r} refers to a node that it does not have")
    return ranges


def _root_range(node: list[Any], earlier: list[Range]) -> Range:
    op, *numbers = node or [""]
    if op == "const" and len(numbers) == 1 and isinstance(numbers[0], int):
        return numbers[0], numbers[0]
    expected = max(2, len(numbers)) if op == "lookup" else _OPERANDS.get(op)
    if expected != len(numbers) or not all(isinstance(i, int) and 0 <= i < len(earlier) for i in numbers):
        raise Rejected(f"node {len(earlier)} is malformed: {shown(node)}")
    operands = [earlier[i] for i in numbers]
    if op.endswith("_div") and operands[1][0] < 1:
        raise Rejected(f"node {len(earlier)} may divide by a number that is not positive")
    if op == "select" and not 0 <= operands[0][0] <= operands[0][1] <= 1:
        raise Rejected(f"node {len(earlier)} selects on something that is not a flag")
    if op == "lookup" and not 0 <= operands[0][0] <= operands[0][1] < len(operands) - 1:
        raise Rejected(f"node {len(earlier)} may look outside its table")
    if op == "lookup" and any(lo != hi for lo, hi in operands[1:]):
        raise Rejected(f"node {len(earlier)} has a table that is not constant")
    return _apply(op, operands, operands[0][0] < 0 or operands[1][0] < 0, _INTEGERS)


def _fits_int64(root: list[Range]) -> bool:
    return all(lo > -_INT64_SAFE and hi < _INT64_SAFE for lo, hi in root)


class _Evaluator:
    """Gives the ranges of the `wanted` nodes. Any other is dropped after its last use, to stay in the cache."""

    def __init__(self, model: StoredModel, root: list[Range], wanted: list[int]) -> None:
        self._root = root
        self._steps: list[tuple[int, str, list[int], bool, set[int]]] = []
        nodes: list[Any] = model.nodes
        needed = set(wanted)
        for number, (op, *operands) in reversed(list(enumerate(nodes, len(model.variables)))):
            if number in needed and root[number][0] < root[number][1]:
                signed = root[operands[0]][0] < 0 or root[operands[1]][0] < 0
                self._steps.append((number, op, operands, signed, set(operands) - needed))
                needed.update(operands)
        self._steps.reverse()

    def __call__(self, variables: list[Range], kind: _Numbers) -> list[Range]:
        ranges = list(self._root)  # what has one value stays a number, as a table's entries must
        for number, (lo, hi) in enumerate(self._root[: len(variables)]):
            if lo < hi:
                ranges[number] = variables[number]
        for number, op, operands, signed, finished in self._steps:
            ranges[number] = _apply(op, [ranges[i] for i in operands], signed, kind)
            for i in finished:
                ranges[i] = self._root[i]
        return ranges


def _claims(model: StoredModel) -> list[int]:
    return [model.cost, *(constraint.node for constraint in model.constraints)]


def _check_plan(certificate: Certificate, roots: list[list[Range]]) -> None:
    index, point, plan = certificate.branch, certificate.point, certificate.plan
    if certificate.cycles is None and index is None and point is None and plan is None:
        return
    if index is None or point is None or plan is None or not 0 <= index < len(roots):
        raise Rejected("its plan, point or branch is missing")
    model = certificate.branches[index].model
    if not all(name in point and lo <= point[name] <= hi for name, lo, hi in model.variables):
        raise Rejected("its point lies outside the model's domain")
    variables = [(point[name], point[name]) for name, _, _ in model.variables]
    evaluator = _Evaluator(model, roots[index], _claims(model) + [field.node for field in model.fields.values()])
    values = [lo for lo, _ in evaluator(variables, _INTEGERS)]
    for constraint in model.constraints:
        if values[constraint.node] == 0:
            raise Rejected(f"its plan breaks the constraint {constraint.name!r}")
    if values[model.cost] != certificate.cycles:
        raise Rejected(f"its plan costs {values[model.cost]} cycles, not the {shown(certificate.cycles)} claimed")
    for name in sorted(plan.keys() | model.fields.keys()):
        field = model.fields.get(name)
        value: Any = field and values[field.node]
        if field and field.labels:
            value = field.labels[value] if 0 <= value < len(field.labels) else None
        if value is None or value != plan.get(name):
            raise Rejected(f"its plan has {shown(name)} = {shown(plan.get(name))}, but its point gives {shown(value)}")


def _check_tree(branch: Branch, root: list[Range], cycles: int | None) -> int:
    model, count = branch.model, len(branch.model.variables)
    if any(root[constraint.node] == (0, 0) for constraint in model.constraints) and branch.tree == LEAF:
        return 1
    exact, evaluator = not _fits_int64(root), _Evaluator(model, root, _claims(model))
    checked = 0
    for boxes in _leaves(branch, max(1, _CELLS // len(root))):
        ends = np.ascontiguousarray(boxes.T, object if exact else np.int64)
        variables = [(ends[i], ends[count + i]) for i in range(count)]
        ranges = evaluator(variables, _EXACT_ARRAYS if exact else _INT64_ARRAYS)
        closed = np.zeros(len(boxes), bool) | (cycles is not None and ranges[model.cost][0] >= cycles)
        for constraint in model.constraints:
            lo, hi = ranges[constraint.node]
            closed |= (lo == 0) & (hi == 0)
        if not closed.all():
            raise Rejected(f"the proof of {model.name!r} has a box that could hold a better plan")
        checked += len(boxes)
    return checked


def _leaves(branch: Branch, batch: int) -> Iterator[Any]:
    """The tree's leaves, in batches of rows: each variable's lower end, then each upper end. They tile the domain."""
    name, variables, count = branch.model.name, branch.model.variables, len(branch.model.variables)
    meaning = np.full(256, -2, np.int8)
    meaning[[ord(letter) for letter in LEAF + VARIABLE_LETTERS[:count]]] = np.arange(-1, count)
    halves = meaning[np.frombuffer(branch.tree.encode(), np.uint8)]
    if (halves == -2).any():
        raise Rejected(f"the tree of {name!r} names a variable that its model lacks")
    splits_so_far = np.cumsum(halves >= 0, dtype=np.int32)
    if len(halves) == 0 or len(halves) != 2 * splits_so_far[-1] + 1:
        raise Rejected(f"the tree of {name!r} is cut short, or has nodes left over")

    whole = np.array([[lo for _, lo, _ in variables] + [hi for _, _, hi in variables]], np.int64)
    stack, found, waiting = [(whole, np.zeros(1, np.int64))], [], 0
    widest = 32768 // max(1, count)
    while stack:
        boxes, positions = stack.pop()
        is_split = halves[positions] >= 0
        found.append(boxes[~is_split])
        waiting += len(found[-1])
        if len(positions := positions[is_split]):
            boxes = np.repeat(boxes[is_split], 2, axis=0)
            lower, variable = np.arange(0, len(boxes), 2), halves[positions].astype(np.int64)
            lo, hi = boxes[lower, variable], boxes[lower, count + variable]
            if (lo == hi).any():
                raise Rejected(f"the tree of {name!r} halves a variable that has one value left")
            boxes[lower, count + variable] = middle = (lo + hi) // 2
            boxes[lower + 1, variable] = middle + 1
            children = (2 * splits_so_far[positions, None] + (-1, 0)).reshape(-1)
            stack += [(boxes[i : i + widest].copy(), children[i : i + widest]) for i in range(0, len(boxes), widest)]
        if waiting >= batch or not stack:
            leaves = np.concatenate(found)
            yield from (leaves[i : i + batch] for i in range(0, waiting, batch))
            found, waiting = [], 0
