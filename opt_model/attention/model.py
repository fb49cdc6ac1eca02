"""The model of an attention call: its decisions and their constraints."""

from dataclasses import replace
from math import lcm

from opt_model.algebra import Model, Pins, Term, ceil_div
from opt_model.attention.call import Call
from opt_model.attention.design import ENTRIES, FLAGS, LABELS, decided, is_open, laid_out, within_room
from opt_model.attention.latency import set_latency
from opt_model.attention.plan import MAX_BLOCK
from opt_model.attention.work import Blocking, task_keys
from opt_model.errors import InputError
from opt_model.hardware import Chip
from opt_model.hardware.costs import FRACTAL
from opt_model.layouts.layout import Layout

# The order in which the prover halves: the block settles the work, and only then do the buffers matter.
_WEIGHTS = {
    "block_m": 1e6,
    "block_n": 1e4,
    "merge_heads": 1e3,
    "keep_k": 1e3,
    "split_kv": 300,
    "kv_buffers": 20,
    "p_buffers": 20,
    "share_results": 10,
    "v_split": 4,
    "score_buffers": 4,
    "pv_buffers": 4,
}


def attention_model(call: Call, layout: Layout, chip: Chip, pins: Pins) -> Model:
    check_chip(call, chip)
    model = Model("attention", pins)
    model.derive("buffer_layout", layout.name)
    if call.page_size == "auto" and pins.get("page_size"):
        page = int(pins["page_size"])
        model.require("page_size_alignment", page % FRACTAL == 0, f"page_size must be a multiple of 16, not {page}")
        call = replace(call, page_size=page)
    m, n = _block(model, call, layout)
    most_parts = min(chip.cores, -(-call.most_keys // FRACTAL))
    split = model.decide("split_kv", 1, most_parts, weight=_WEIGHTS["split_kv"], large_first=False)
    # A page as long as the block adds no load, and a longer one would only waste more of the cache.
    model.derive("page_size", n if call.page_size == "auto" else call.page or 0)

    entries = decided(model, call, _WEIGHTS) if is_open(layout) else {}
    design, allocation = laid_out(call, layout, chip, m, n, entries)
    for name in ENTRIES:
        if name not in entries:
            model.derive(name, getattr(design, name), LABELS if name in FLAGS else ())
    allocation.constrain(model)

    blocking = Blocking(m, n, split, design.merge_heads)
    steps = ceil_div(task_keys(call, call.most_keys, blocking), n)
    model.require("split_kv_blocks", split <= steps, "split_kv must not exceed the KV blocks of the longest row block")
    set_latency(model, call, chip, blocking, within_room(design, allocation) if entries else design)
    return model


def check_chip(call: Call, chip: Chip) -> None:
    chip.cube_k(call.dtype.name)
    if call.kv_dtype.name in ("fp8", "mxfp4") and chip.cube_k_fp8 == 0:
        raise InputError(f"{chip.name} has no {call.kv_dtype.name}: neither its Cube nor its Vector cores read it")


def _block(model: Model, call: Call, layout: Layout) -> tuple[Term, Term]:
    """A block larger than the call gains nothing, unless a layout's limits or the pages ask for it."""
    if not is_open(layout):
        return _side(model, "block_m", MAX_BLOCK), _side(model, "block_n", MAX_BLOCK)
    unit = lcm(FRACTAL, call.dtype.k0, call.page or 1)
    rows, keys = call.group * call.most_queries, max(span.keys for span in call.spans)
    return _side(model, "block_m", rows + -rows % FRACTAL), _side(model, "block_n", keys + -keys % unit)


def _side(model: Model, name: str, useful: int) -> Term:
    most, weight = min(useful, MAX_BLOCK), _WEIGHTS[name]
    side = model.decide(name, FRACTAL, most, step=FRACTAL, weight=weight, large_first=False, pin_may_exceed=True)
    model.require(f"{name}_range", side <= MAX_BLOCK, f"{name} must be at most {MAX_BLOCK}")
    return side
