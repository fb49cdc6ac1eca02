"""How many blocks, keys and scores a block size gives, exactly.

Under a mask these are sums of floors over the row blocks, which have no closed form in the block's sides. They
are tabulated for every side at once, in a time that does not depend on the lengths of the sequences.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from opt_model.algebra import Term, ceil_div, lookup, maximum, minimum, round_up, select
from opt_model.algebra.expr import span_of
from opt_model.attention.call import Call, Span
from opt_model.errors import MAX_SIZE
from opt_model.hardware.costs import FRACTAL

Ints = NDArray[np.int64]
_CELLS = 1 << 16  # of the arrays in one step of a ragged batch


@dataclass(frozen=True)
class Blocking:
    m: Term
    n: Term
    split: Term = 1
    merged: Term = 1  # a flag: the query heads of a KV head share row blocks


@dataclass(frozen=True)
class Work:
    """Sums over tasks, each a part of a row block. Rows and scores are padded to whole fractals."""

    tasks: Term
    task_rows: Term
    blocks: Term
    block_rows: Term  # each block gives this many rows of P.V
    keys: Term  # rows of K that are loaded
    loads: Term  # of K; V has as many
    scores: Term


def block_work(call: Call, m: Term, n: Term) -> Work:
    """One step in the middle of a long row block."""
    loads = ceil_div(n, call.page) if call.page else 1
    return Work(tasks=0, task_rows=0, blocks=1, block_rows=m, keys=n, loads=loads, scores=m * n)


def head_work(call: Call, blocking: Blocking) -> Work:
    """One KV head's work, in one repeat of the batch."""
    if call.hides_scores or len(call.spans) > 1:
        return _tabulated_work(call, blocking)
    rows, heads = _rows(call, call.spans[0], blocking), select(blocking.merged, 1, call.group)
    return _even_work(call, heads * ceil_div(rows, blocking.m), _padded_rows(call, blocking), call.most_keys, blocking)


def longest_task(call: Call, span: Span, blocking: Blocking) -> Work:
    """The largest part of a sequence's largest row block."""
    reach = task_keys(call, call.keys_seen(span), blocking)
    whole_blocks = ceil_div(ceil_div(reach, blocking.n), blocking.split) * blocking.n
    keys = minimum(reach, maximum(whole_blocks, ceil_div(reach, blocking.split)))
    rows = minimum(blocking.m, round_up(_rows(call, span, blocking), FRACTAL))
    return _even_work(call, 1, rows, keys, Blocking(blocking.m, blocking.n))


def task_keys(call: Call, keys: int, blocking: Blocking) -> Term:
    """The most that one row block sees of a sequence's `keys`."""
    tokens = select(blocking.merged, ceil_div(blocking.m, call.group), blocking.m)
    return minimum(keys, tokens + min(keys, call.left + call.right))


def _rows(call: Call, span: Span, blocking: Blocking) -> Term:
    return select(blocking.merged, call.group * span.queries, span.queries)


def _padded_rows(call: Call, blocking: Blocking) -> Term:
    merged, apart = (
        sum(span.copies // call.repeats * -(-heads * span.queries // FRACTAL) for span in call.spans)
        for heads in (call.group, 1)
    )
    return select(blocking.merged, merged, call.group * apart) * FRACTAL


def _even_work(call: Call, row_blocks: Term, rows: Term, keys: Term, blocking: Blocking) -> Work:
    """Row blocks that all see the same number of keys."""
    steps = ceil_div(keys, blocking.n)
    loads = steps if call.page is None else maximum(steps, ceil_div(keys, call.page))
    return Work(
        tasks=row_blocks * blocking.split,
        task_rows=rows * blocking.split,
        blocks=row_blocks * steps,
        block_rows=rows * steps,
        keys=row_blocks * keys,
        loads=row_blocks * loads,
        scores=rows * round_up(keys, FRACTAL),
    )


def _tabulated_work(call: Call, blocking: Blocking) -> Work:
    (heights, height), (widths, width) = _choices(blocking.m, FRACTAL), _choices(blocking.n, FRACTAL)
    merges, merge = _choices(blocking.merged, 1)
    # Counting blocks of one key counts keys, and likewise for fractals and pages.
    steps = np.array([1, FRACTAL, call.page or MAX_SIZE, *widths])
    tables = [_head_tables(call, call.group if merged else 1, np.array(heights), steps) for merged in merges]
    row_blocks, visits, row_visits = (np.stack(each, axis=-1) for each in zip(*tables, strict=True))

    def by_height(table: Ints) -> Term:
        return lookup(height * len(merges) + merge, table.ravel().tolist())

    def by_block(table: Ints) -> Term:
        return lookup((height * len(widths) + width) * len(merges) + merge, table[:, 3:].ravel().tolist())

    blocks = by_block(visits)
    return Work(
        tasks=by_height(row_blocks) * blocking.split,
        task_rows=_padded_rows(call, blocking) * blocking.split,
        blocks=blocks,
        block_rows=by_block(row_visits) * FRACTAL,
        keys=by_height(visits[:, 0]),
        loads=blocks if call.page is None else maximum(blocks, by_height(visits[:, 2])),
        scores=by_height(row_visits[:, 1]) * FRACTAL**2,
    )


def _choices(term: Term, step: int) -> tuple[range, Term]:
    """The values that a decision can take, and its place among them."""
    lo, hi = span_of(term)
    return range(lo, hi + 1, step), term // step - lo // step


def _head_tables(call: Call, heads: int, heights: Ints, steps: Ints) -> tuple[Ints, Ints, Ints]:
    """Row blocks by height; and by height and step, the KV blocks visited, plain and times their fractals of rows.

    `heads` query heads share each row block, token by token.
    """
    spans = np.array(call.spans)
    m, step = heights[:, None], steps[None, :]
    totals: list[Any] = [0, 0, 0]
    for start in range(0, len(spans), size := max(1, _CELLS // m.size // step.size)):
        queries, keys, copies = spans[start : start + size].T[:, :, None, None]
        rows, offset, end = heads * queries, keys - queries, heads * keys - 1
        count = -(-rows // m)
        # Positions are scaled by `heads`, so that they advance by m from one row block to the next.
        last = m - 1 + heads * (offset + np.minimum(call.right, queries))
        first = heads * (offset - np.minimum(call.left, keys))
        visits = count + _clipped_floor_sum(count, m, last, -1, end, heads * step)
        if call.left < MAX_SIZE:
            visits -= _clipped_floor_sum(count, m, first, 0, np.maximum(end, 0), heads * step)
        final_visits = end // (heads * step) - np.maximum(first + (count - 1) * m, 0) // (heads * step) + 1
        fractals = -(-m // FRACTAL)
        missing = fractals - -(-(rows - (count - 1) * m) // FRACTAL)  # from the final row block
        weight = copies // call.repeats * (call.group // heads)
        for i, part in enumerate((count[..., 0, None], visits, fractals * visits - missing * final_visits)):
            totals[i] += (weight * part).sum(axis=0)
    return totals[0][:, 0], totals[1], totals[2]


def _clipped_floor_sum(count: Ints, slope: Ints, start: Ints, least: int, most: Ints, divisor: Ints) -> Ints:
    """The sum of `clip(start + slope * i, least, most) // divisor` over i below `count`."""
    low = np.clip(-((start - least) // slope), 0, count)
    high = np.clip(-((start - most) // slope), low, count)
    ends: Ints = low * (least // divisor) + (count - high) * (most // divisor)
    return ends + _floor_sum(high - low, slope, start + slope * low, divisor)


def _floor_sum(*operands: Ints) -> Ints:
    """The sum of `(start + slope * i) // divisor` over i below `count`: lattice points, by Euclid's algorithm."""
    total = np.zeros(np.broadcast_shapes(*(each.shape for each in operands)), np.int64)
    cells = np.flatnonzero(np.broadcast_to(operands[0], total.shape))
    count, slope, start, divisor = (np.broadcast_to(each, total.shape).ravel()[cells] for each in operands)
    while len(cells):
        (steep, slope), (lift, start) = np.divmod(slope, divisor), np.divmod(start, divisor)
        total.ravel()[cells] += count * (count - 1) // 2 * steep + count * lift
        count, start = np.divmod(slope * count + start, divisor)
        left = np.flatnonzero(count)
        cells, count, start, slope, divisor = cells[left], count[left], start[left], divisor[left], slope[left]
    return total
