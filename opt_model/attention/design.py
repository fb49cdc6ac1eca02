"""A kernel's pipeline: what its layout states, or under `auto` what the solver decides."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace

from opt_model.algebra import Expr, Model, Term, either, equal, maximum, minimum
from opt_model.algebra.expr import span_of
from opt_model.attention.call import Call
from opt_model.errors import InputError, unknown
from opt_model.hardware import Chip
from opt_model.layouts.allocation import Allocation, Rule, Scope, allocate, used_bytes
from opt_model.layouts.layout import Layout, naming, shipped

FLAGS = ("merge_heads", "keep_k", "share_results", "bypass_l2")
LABELS = ("no", "yes")
MAX_COUNT = 64
_CAPPED = ("score_buffers", "pv_buffers", "staging_buffers", "kv_buffers", "p_buffers")


@dataclass(frozen=True)
class Design:
    """The defaults are those of a layout that leaves an entry out."""

    merge_heads: Term = 1
    keep_k: Term = 0
    share_results: Term = 0
    v_split: Term = 1
    score_buffers: Term = 2
    pv_buffers: Term = 2
    staging_buffers: Term = 2
    q_buffers: Term = 2
    kv_buffers: Term = 2
    p_buffers: Term = 3
    l0c_buffers: Term = 4
    bypass_l2: Term = 0


ENTRIES = tuple(each.name for each in fields(Design))


def is_open(layout: Layout) -> bool:
    return layout is shipped("auto")


def open_ranges(call: Call) -> dict[str, tuple[int, int]]:
    """What `auto` may choose. Each pair is in order of the room that it takes, least first."""
    return {
        "merge_heads": (1, int(call.group == 1)),
        "keep_k": (int(call.shared_kv), 0),
        "share_results": (1, 0),
        "v_split": (min(8, -(-call.v_dim // 64)), 1),
        "score_buffers": (1, 4),
        "pv_buffers": (1, 4),
        "staging_buffers": (1, 2),
        "q_buffers": (1, 2),
        "kv_buffers": (2, 4),  # the Cube runs Q.K a block ahead of P.V, so it holds two tiles and two of P
        "p_buffers": (2, 4),
        "l0c_buffers": (2, 4),
        "bypass_l2": (0, 0),  # it spares L2 for other kernels, which gains this one nothing
    }


def decided(model: Model, call: Call, weights: Mapping[str, float]) -> dict[str, Term]:
    """Among equal costs, the plan merges heads, keeps K, shares and splits nothing, and has the most buffers."""
    entries: dict[str, Term] = {}
    for name, ends in open_ranges(call).items():
        least, most, weight = min(ends), max(ends), weights.get(name, 1)
        if name not in FLAGS:
            entries[name] = model.decide(name, least, most, weight=weight, large_first=name != "v_split")
        elif least == most and name not in model.pins:
            entries[name] = model.derive(name, least, LABELS)
        elif name in ("share_results", "bypass_l2"):
            entries[name] = model.choose(name, LABELS, weight=weight)
        else:
            entries[name] = 1 - model.choose(name, LABELS[::-1], weight=weight)
    return entries


def laid_out(
    call: Call, layout: Layout, chip: Chip, m: Term, n: Term, entries: Mapping[str, Term]
) -> tuple[Design, Allocation]:
    """The layout at a block of m x n. `entries` are the pipeline's, if the layout is open."""
    stated = dict(layout.pipeline)
    for name in stated:
        if name not in ENTRIES:
            with naming(layout.source, "[pipeline]"):
                raise unknown("entry", name, ENTRIES)
    unstated = {name: entries.get(name, getattr(Design, name)) for name in ENTRIES if name not in stated}
    scope = Scope(layout, chip, {"M": m, "N": n} | _call_names(call) | unstated)
    for name, value in layout.parameters:
        scope.add(name, value)
    scope.define(define=layout.definitions, pipeline=layout.pipeline)
    for name in stated:
        (lo, hi), (least, most) = span_of(scope.names[name]), (0, 1) if name in FLAGS else (1, MAX_COUNT)
        if lo < least or hi > most:
            raise InputError(f"{layout.source}, [pipeline] {name}: it must stay between {least} and {most}")
    design = Design(**{name: scope.names[name] for name in ENTRIES})
    kept = Rule("keep_k", "implementation", "K can serve as V only with shared_kv", design.keep_k <= call.shared_kv * 1)
    return design, allocate(scope, [kept, *page_rules(call, n)])


def within_room(design: Design, allocation: Allocation) -> Design:
    """Each open count, capped by the slots for which the other buffers leave room.

    No legal plan changes. But the bound on a large block no longer assumes slots that it cannot have.
    """
    capped = {}
    for each in allocation.buffers:
        memory, name = each.buffer.memory, each.buffer.count.text
        if name in _CAPPED and isinstance(each.slots, Expr) and span_of(each.size)[0] > 0:
            apart = [other for other in allocation.buffers if other is not each and not other.buffer.group]
            room = allocation.memories[memory][1] - used_bytes(apart, memory)
            capped[name] = minimum(each.slots, maximum(1, maximum(0, room) // each.size))
    return replace(design, **capped)


def page_rules(call: Call, n: Term) -> list[Rule]:
    if (page := call.page) is None:
        return []
    text = f"a block must lie inside a page of {page} keys or cover whole pages"
    return [
        Rule("page_alignment", "implementation", text, either(equal(page // n * n, page), equal(n // page * page, n)))
    ]


def _call_names(call: Call) -> dict[str, Term]:
    return {
        "head_dim": call.head_dim,
        "v_dim": call.v_dim,
        "query_rows": call.group * call.most_queries,
        "bits": call.dtype.bits,
        "kv_bits": call.kv_dtype.bits,
        "mx": int(call.dtype.scale_group > 0),
        "shared_kv": int(call.shared_kv),
        "masked": int(call.masked),
        "windowed": int(call.windowed),
    }
