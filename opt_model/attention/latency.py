"""How the cores' work adds up to the time of a whole attention call."""

from math import ceil

from opt_model.algebra import Model, Term, ceil_div, maximum, minimum, over, select, share_of
from opt_model.attention.call import Call, Span
from opt_model.attention.design import Design
from opt_model.attention.pipes import (
    RESULT_BYTES,
    core_pipes,
    kv_bytes,
    output_row_bytes,
    partial_row_bytes,
    stored_bytes,
)
from opt_model.attention.plan import MAX_BLOCK
from opt_model.attention.work import Blocking, Work, head_work, longest_task
from opt_model.hardware import Chip
from opt_model.hardware.costs import FRACTAL, launch_cycles, mixed_read_cycles, rounded, usable_l2_bytes


def set_latency(model: Model, call: Call, chip: Chip, blocking: Blocking, design: Design) -> None:
    """Sets the cost, the pipelines and the counts. `work` and `pipes` are one KV head's, of `heads` that are alike."""
    heads = call.kv_heads * call.repeats
    work = head_work(call, blocking)
    loaded_bytes = kv_bytes(call, work.keys, design.keep_k)
    missed_bytes = select(design.bypass_l2, loaded_bytes, _kv_missed(call, chip, work))
    pipes = core_pipes(call, chip, blocking, design, work, missed_bytes)
    waves = ceil_div(work.tasks * heads, chip.cores)

    def slowest_core(cycles: Term) -> Term:
        """Tasks are dealt out longest first, so the fullest core has a task of mean length in each wave."""
        return maximum(ceil_div(cycles * heads, chip.cores), waves * (cycles // work.tasks))

    rings = pipes.ring_cycles(design)
    cores = slowest_core(pipes.busy_cycles(design))
    times = {name: slowest_core(cycles) for name, cycles in (pipes.units | {"buffers": rings}).items()}
    for span in _critical_spans(call, chip):
        task = longest_task(call, span, blocking)
        alone = core_pipes(call, chip, blocking, design, task, _task_missed(call, span, blocking, design, task))
        cores = maximum(cores, alone.busy_cycles(design))
        own = alone.units | {"buffers": alone.ring_cycles(design)}
        times = {name: maximum(cycles, own[name]) for name, cycles in times.items()}

    q_bytes = stored_bytes(_query_rows(call), call.head_dim, call.dtype)
    out_bytes = _query_rows(call) * call.v_dim * call.out_bits // 8 * heads
    spilled_bytes = maximum(0, out_bytes - usable_l2_bytes(chip))  # output that L2 cannot keep shares HBM with reads
    read_bytes = (loaded_bytes + q_bytes * blocking.split + pipes.relayed_bytes) * heads
    hbm_bytes = (missed_bytes + q_bytes) * heads + spilled_bytes
    memory = mixed_read_cycles(read_bytes + spilled_bytes, hbm_bytes, *shared_rates(chip))

    jitter = share_of(ceil_div((rings + pipes.units["mte2"]) * heads, chip.cores), chip.ring_jitter)
    fill = ceil_div(pipes.latency, work.blocks)
    reduction = _reduction(call, chip, blocking)
    setup = rounded(chip.attention_setup_cycles) + call.hides_scores * rounded(chip.mask_setup_cycles)
    model.cost = launch_cycles(chip) + setup + fill + maximum(cores, memory) + jitter + reduction
    model.pipes = times | {"mte2": maximum(times["mte2"], memory), "reduction": reduction}
    model.derive("cores_used", minimum(chip.cores, work.tasks * heads))
    model.counts = {
        "tasks": work.tasks * heads,
        "waves": waves,
        "blocks": work.blocks * heads,
        "kv_loads": work.loads * (2 - design.keep_k) * heads,
        "kv_bytes": loaded_bytes * heads,
        "q_bytes": q_bytes * blocking.split * heads,
        "score_bytes": work.scores * RESULT_BYTES * heads,
        "written_bytes": _query_rows(call) * blocking.split * output_row_bytes(call, blocking) * heads,
        "hbm_bytes": hbm_bytes,
    }


def floor_cycles(call: Call, chip: Chip) -> int:
    scores = call.heads * sum(span.copies * call.scores_seen(span) for span in call.spans)
    cube = scores * (call.head_dim + call.v_dim) / (FRACTAL**2 * chip.cube_k(call.dtype.name) * chip.cores)
    once = call.kv_heads * call.repeats * (_kv_once(call) + stored_bytes(_query_rows(call), call.head_dim, call.dtype))
    return ceil(max(cube, once / chip.hbm_peak_rate))


def shared_rates(chip: Chip) -> tuple[float, float]:
    """Bytes per cycle that all cores together read from L2, and from HBM."""
    return chip.l2_rate * chip.l2_efficiency * chip.cores, chip.hbm_peak_rate * chip.kv_hbm_efficiency


def _critical_spans(call: Call, chip: Chip) -> list[Span]:
    """The sequences whose one task may outlast a fair share: that with the most keys, and that with the most scores."""
    most_keys = max(call.spans, key=lambda span: (call.keys_seen(span), span.queries))
    most_scores = max(call.spans, key=lambda span: min(MAX_BLOCK, call.group * span.queries) * call.keys_seen(span))
    spans = dict.fromkeys((most_keys, most_scores))
    return [span for span in spans if span.copies * call.kv_heads * _full_row_blocks(call, span) < chip.cores]


def _full_row_blocks(call: Call, span: Span) -> int:
    """At least this many times the longest task's work is in each head of the sequence, whatever the block."""
    return max(1, call.group * call.scores_seen(span) // (MAX_BLOCK * max(1, call.keys_seen(span))))


def _task_missed(call: Call, span: Span, blocking: Blocking, design: Design, task: Work) -> Term:
    """The row blocks of a head run side by side, and share its misses."""
    readers = ceil_div(call.group * span.queries, blocking.m)
    shared = ceil_div(kv_bytes(call, task.keys, int(call.shared_kv)), readers)
    return select(design.bypass_l2, kv_bytes(call, task.keys, design.keep_k), shared)


def _query_rows(call: Call) -> int:
    return call.group * sum(span.copies // call.repeats * span.queries for span in call.spans)


def _kv_once(call: Call) -> Term:
    keys = sum(span.copies // call.repeats * call.keys_seen(span) for span in call.spans)
    return kv_bytes(call, keys, int(call.shared_kv))


def _kv_missed(call: Call, chip: Chip, work: Work) -> Term:
    """Cores work on one head at a time. Its K and V come from HBM once if L2 keeps them, or else once a wave."""
    reach = min(call.most_keys, call.left + call.right + MAX_BLOCK * chip.cores)
    kept = kv_bytes(call, reach, int(call.shared_kv)) <= usable_l2_bytes(chip)
    each_wave = ceil_div(kv_bytes(call, work.keys, int(call.shared_kv)), chip.cores)
    return select(kept, _kv_once(call), maximum(_kv_once(call), each_wave))


def _reduction(call: Call, chip: Chip, blocking: Blocking) -> Term:
    """After a barrier, the Vector cores share out the rows and read every part of each from L2."""
    vectors = chip.cores * chip.vectors_per_core
    rows = -(-_query_rows(call) * call.kv_heads * call.repeats // vectors)
    rate = chip.l2_rate * chip.l2_efficiency / chip.vectors_per_core
    reading = over(blocking.split * rows * partial_row_bytes(call), rate)
    return (blocking.split > 1) * (rounded(chip.barrier_cycles) + rounded(chip.load_start_cycles) + reading)
