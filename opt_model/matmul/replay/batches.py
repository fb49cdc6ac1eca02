"""The loop nests of `iter_batch` and `merge_batch`, in which each core takes a run of whole batches."""

from itertools import pairwise, product

import numpy as np

from opt_model.errors import InputError
from opt_model.matmul.replay.core import Core, Steps
from opt_model.matmul.replay.inputs import Array
from opt_model.matmul.replay.launch import Launch, Operand
from opt_model.matmul.replay.memory import cut, index, padded
from opt_model.matmul.replay.tiled import together


def run(launch: Launch, cores: list[Core]) -> dict[str, int]:
    """Returns the counts that only these loop nests have."""
    ends = [number * len(launch.products) // len(cores) for number in range(len(cores) + 1)]
    runs = [range(*pair) for pair in pairwise(ends)]
    nest = _iterate if launch.plan.branch == "iter_batch" else _merge
    together(nest(core, batches) for core, batches in zip(cores, runs, strict=True) if batches)
    return {"batches_per_core": max(map(len, runs))}


def _iterate(core: Core, batches: range) -> Steps:
    launch, plan = core.launch, core.plan
    a, b = launch.a, launch.b
    bias = core.load_bias(0, b.extent, slots=1)
    shared = {}
    for operand in (a, b):
        if operand.batches == 1:
            shared[operand] = yield from core.load_whole(operand, range(1))
    for loaded in cut(batches, plan.batch_l1):
        a_in_l1, b_in_l1 = (
            np.repeat(shared[each], len(loaded), axis=0)
            if each in shared
            else core.load(each, (loaded, each.extent, launch.k), plan.l1_buffers)
            for each in (a, b)
        )
        yield
        nest = cut(range(len(loaded)), plan.batch_l0), cut(a.extent, plan.base_m), cut(b.extent, plan.base_n)
        for stacked, rows, columns in product(*nest):
            start = None if bias is None else bias[index(columns)]
            accumulator = core.accumulator(len(stacked), len(rows), len(columns), start)
            core.multiply(a_in_l1[index(stacked, rows)], b_in_l1[index(stacked, columns)], accumulator)
            core.drain(loaded[stacked.start : stacked.stop], rows, columns, accumulator)


def _merge(core: Core, batches: range) -> Steps:
    launch, plan = core.launch, core.plan
    a, b = launch.a, launch.b
    if launch.bias or a.batches != b.batches:
        raise InputError("the plan merges batches, which works without a bias or a broadcast only")
    m, n = len(a.extent), len(b.extent)
    # Rows of A pack tightly, unless they are its contiguous axis. Each batch of B starts a new fractal.
    row_pitch, column_pitch = m if a.data.k_contiguous else padded(m), padded(n)
    for merged in cut(batches, plan.batch_l0):
        accumulator = core.accumulator(1, len(merged) * row_pitch, len(merged) * column_pitch, None)
        for chunk in cut(launch.k, plan.l1_k):
            blocks = _stacked(core, a, merged, row_pitch, chunk), _stacked(core, b, merged, column_pitch, chunk)
            yield
            core.multiply(*blocks, accumulator)
        diagonal = [accumulator[0, i * row_pitch :, i * column_pitch :][:m, :n] for i in range(len(merged))]
        core.drain(merged, a.extent, b.extent, np.array(diagonal))


def _stacked(core: Core, operand: Operand, batches: range, pitch: int, k: range) -> Array:
    """Several batches as one block in L1, each starting `pitch` rows after the one before."""
    block = np.zeros((len(batches), pitch, len(k)))
    block[:, : len(operand.extent)] = core.fetch(operand, (batches, operand.extent, k), continued=k.start > 0)
    stacked = block.reshape(1, -1, len(k))
    core.keep_in_l1(operand, stacked, k, core.plan.l1_buffers)
    return stacked
