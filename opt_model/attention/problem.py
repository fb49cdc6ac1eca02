"""The attention problem that users state."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, fields, replace
from typing import Any, ClassVar, Self

from opt_model.algebra import Model, Pins
from opt_model.attention.call import Call, Span
from opt_model.attention.latency import floor_cycles
from opt_model.attention.model import attention_model
from opt_model.attention.plan import AttentionPlan
from opt_model.attention.region import BlockRegion, block_advice, block_region
from opt_model.dtypes import DTYPES, INPUT_DTYPES, WEIGHT_DTYPES
from opt_model.errors import MAX_SIZE, InputError, flag, one_of, shown, whole
from opt_model.hardware import Chip
from opt_model.layouts.advice import Advice
from opt_model.layouts.layout import Layout, layout_from_table, load_layout, shipped
from opt_model.problem import Problem

LAYOUTS = ("auto", "published-separate", "published-shared", "vendor-nd", "vendor-dn", "vendor-dnu", "vendor-mla")
MAX_HEAD_DIM = 16384
MAX_HEADS = 65536
MAX_SEQUENCES = 65536  # in a list of lengths
MAX_MACS = 2**70
MAX_SCORES = 2**60

_DEFAULT_HEADS, _DEFAULT_LENGTH = 32, 4096
_NARROW_CACHES = ("int8", "int4", "fp8", "mxfp4")  # what the vendor's operator widens to fp16 or bf16

Lengths = int | Sequence[int]


@dataclass(frozen=True)
class Attention(Problem):
    """`softmax(Q @ K.T) @ V` for each sequence and head. Left to its defaults, it is a long prefill."""

    operator: ClassVar[str] = "attention"
    plan_type: ClassVar[type[Any]] = AttentionPlan
    tile_fields: ClassVar[tuple[str, ...]] = ("block_m", "block_n")

    head_dim: int
    _: KW_ONLY
    v_dim: int | None = None  # head_dim
    batch: int | None = None  # 1, or the number of lengths listed
    heads: int | None = None  # 32
    kv_heads: int | None = None  # heads, or 1 with shared_kv
    seq_q: Lengths | None = None  # seq_kv, or 4096
    seq_kv: Lengths | None = None  # seq_q
    causal: bool = False  # aligned so that the last query sees the last key
    window: tuple[int, int] | None = None  # keys seen before and after a query's own; -1 for all
    shared_kv: bool = False  # V is the first v_dim columns of K
    dtype: str = "bf16"
    kv_dtype: str = ""  # the same as dtype
    page_size: int | str | None = None  # keys in a page of the cache, or "auto"
    buffer_layout: str | os.PathLike[str] | Layout = "auto"  # a file is read once, and kept as its Layout

    def __post_init__(self) -> None:
        self._set(causal=flag("causal", self.causal), shared_kv=flag("shared_kv", self.shared_kv))
        self._check_heads()
        self._check_lengths()
        self._set(window=_window(self.window))
        self._check_cache()
        layout = self.buffer_layout
        layout = layout if isinstance(layout, Layout) else load_layout(layout, LAYOUTS)
        if layout.variables or layout.maximise:
            raise InputError(f"{layout.source} has variables of its own, so it is for `tileproof fit`")
        is_shipped = layout.source in LAYOUTS and layout is shipped(layout.source)
        self._set(buffer_layout=layout.source if is_shipped else layout)
        call = self.call()
        whole("a sequence's queries times the heads that share a KV head", call.group * call.most_queries)
        scores = call.heads * sum(span.copies * span.queries * span.keys for span in call.spans)
        if scores > MAX_SCORES or scores * (call.head_dim + call.v_dim) > MAX_MACS:
            raise InputError("the problem is over the limit of 2^60 scores or 2^70 multiplications")

    @property
    def layout(self) -> Layout:
        return self.buffer_layout if isinstance(self.buffer_layout, Layout) else shipped(str(self.buffer_layout))

    def under(self, pins: Pins) -> Self:
        """Pinning a shipped layout settles what `auto` leaves open."""
        name = pins.get("buffer_layout")
        return replace(self, buffer_layout=str(name)) if self.buffer_layout == "auto" and name in LAYOUTS else self

    def call(self) -> Call:
        """The problem as the model sees it."""
        assert self.v_dim and self.batch and self.heads and self.kv_heads and self.seq_q and self.seq_kv
        left, right = self.window or (-1, -1)
        return Call(
            head_dim=self.head_dim,
            v_dim=self.v_dim,
            heads=self.heads,
            kv_heads=self.kv_heads,
            spans=Span.counted(self.seq_q, self.seq_kv, self.batch),
            left=MAX_SIZE if left < 0 else left,
            right=0 if self.causal else MAX_SIZE if right < 0 else right,
            shared_kv=self.shared_kv,
            dtype=DTYPES[self.dtype],
            kv_dtype=DTYPES[self.kv_dtype],
            page_size=self.page_size,
        )

    def models(self, chip: Chip, pins: Pins, target: str | None = None) -> list[Model]:
        if target is not None:
            raise InputError(f"{shown(target)} is a target for matmuls; an attention kernel's limits are its layout")
        return [attention_model(self.call(), self.under(pins).layout, chip, pins)]

    def region(self, chip: Chip) -> BlockRegion:
        """The blocks that fit this call's layout, and what bounds each."""
        return block_region(self.call(), self.layout, chip)

    def advice(self, chip: Chip, pins: Pins) -> Advice | None:
        return block_advice(self.call(), self.under(pins).layout, chip, pins)

    def checked_pins(self, fix: Mapping[str, object]) -> dict[str, int | str]:
        unpaged = fix.get("page_size") == 0  # as a plan states it
        words = {name: ("no", "yes")[value] if isinstance(value, bool) else value for name, value in fix.items()}
        pins = super().checked_pins(words | {"page_size": 1} if unpaged else words)
        return pins | {"page_size": 0} if unpaged else pins

    def floor_cycles(self, chip: Chip) -> int:
        return floor_cycles(self.call(), chip)

    def unmeasured(self) -> list[str]:
        call = self.call()
        features = {
            "a quantised KV cache": call.widened,
            "paged KV": self.page_size is not None,
            f"{self.dtype} attention": call.dtype.bits != 16,
            "sliding windows": call.windowed,
            "ragged batches": len(call.spans) > 1,
        }
        return [name for name, used in features.items() if used]

    def describe(self) -> list[str]:
        call = self.call()
        queries, keys = (_range(lengths) for lengths in (self.seq_q, self.seq_kv))
        title = f"attention D={call.dims} heads={self.heads}" + f"/{self.kv_heads}" * (call.group > 1)
        title += f" batch={self.batch} Sq={queries} Skv={keys}" + " causal" * self.causal
        title += f" window={self.window[0]},{self.window[1]}" if self.window else ""
        cache = f"{self.batch}, {self.kv_heads}, {keys}"
        values = f"V = K[..., :{self.v_dim}]" if self.shared_kv else f"V [{cache}, {self.v_dim}] {self.kv_dtype}"
        pages = ", paged" if self.page_size == "auto" else f", in pages of {self.page_size}" * bool(self.page_size)
        stored = f"Q [{self.batch}, {self.heads}, {queries}, {self.head_dim}] {self.dtype}  "
        stored += f"K [{cache}, {self.head_dim}] {self.kv_dtype}  {values}"
        return [title, stored + pages]

    def to_dict(self) -> dict[str, Any]:
        given = {each.name: getattr(self, each.name) for each in fields(self)} | {"buffer_layout": self.layout.source}
        return {name: list(value) if isinstance(value, tuple) else value for name, value in given.items()}

    def to_record(self) -> dict[str, Any]:
        layout = self.buffer_layout
        own = {"buffer_layout": layout.record} if isinstance(layout, Layout) else {}
        return self.to_dict() | own

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        layout = record.get("buffer_layout", "auto")
        if isinstance(layout, dict):
            return super().from_record({**record, "buffer_layout": layout_from_table(layout, "the stored layout")})
        return super().from_record({**record, "buffer_layout": one_of("layout", layout, LAYOUTS)})

    def _check_heads(self) -> None:
        head_dim = whole("head_dim", self.head_dim, 1, MAX_HEAD_DIM)
        v_dim = head_dim if self.v_dim is None else whole("v_dim", self.v_dim, 1, MAX_HEAD_DIM)
        if self.shared_kv and v_dim > head_dim:
            raise InputError(f"with shared_kv, V is part of K, so v_dim ({v_dim}) cannot exceed head_dim ({head_dim})")
        kv_heads = None if self.kv_heads is None else whole("kv_heads", self.kv_heads, 1, MAX_HEADS)
        heads = kv_heads if kv_heads and _DEFAULT_HEADS % kv_heads else _DEFAULT_HEADS
        heads = heads if self.heads is None else whole("heads", self.heads, 1, MAX_HEADS)
        kv_heads = kv_heads or (1 if self.shared_kv else heads)
        if heads % kv_heads:
            raise InputError(f"kv_heads ({kv_heads}) must divide heads ({heads})")
        self._set(head_dim=head_dim, v_dim=v_dim, heads=heads, kv_heads=kv_heads)

    def _check_lengths(self) -> None:
        queries, keys = _lengths("seq_q", self.seq_q), _lengths("seq_kv", self.seq_kv)
        listed = {len(each) for each in (queries, keys) if isinstance(each, tuple)}
        if len(listed) > 1:
            raise InputError(f"seq_q and seq_kv must list as many lengths, not {min(listed)} and {max(listed)}")
        batch = max(listed, default=1) if self.batch is None else whole("batch", self.batch)
        if listed and batch not in (1, *listed):
            raise InputError(f"batch is {batch}, but {max(listed)} lengths are listed")
        queries = queries or keys or _DEFAULT_LENGTH
        keys, batch = keys or queries, max(listed, default=batch)
        if not any(span.keys for span in Span.counted(queries, keys, batch)):
            raise InputError("no sequence has both a query and a key")
        self._set(seq_q=queries, seq_kv=keys, batch=batch)

    def _check_cache(self) -> None:
        dtype = one_of("dtype", self.dtype, INPUT_DTYPES)
        kv_dtype = one_of("kv_dtype", self.kv_dtype or dtype, WEIGHT_DTYPES)
        allowed = (dtype, *_NARROW_CACHES) if DTYPES[dtype].bits == 16 else (dtype,)
        if kv_dtype not in allowed:
            raise InputError(
                f"no kernel takes {dtype} queries with {kv_dtype} KV; kv_dtype may be {', '.join(allowed)}"
            )
        for name in ("head_dim", "v_dim"):
            if DTYPES[kv_dtype].bits == 4 and (dim := getattr(self, name)) % 64:
                raise InputError(f"{kv_dtype} KV needs rows of whole 32-byte blocks: {name} {dim} is no multiple of 64")
        page = self.page_size
        if isinstance(page, str):
            if (page := page.strip().lower()) != "auto":
                raise InputError(f"page_size must be a whole number or auto, not {shown(self.page_size)}")
        elif page is not None and (page := whole("page_size", page)) % 16:
            raise InputError(f"page_size must be a multiple of 16, the rows of a fractal, not {page}")
        self._set(dtype=dtype, kv_dtype=kv_dtype, page_size=page)


def _lengths(name: str, value: object) -> int | tuple[int, ...] | None:
    """In a list, 0 is an empty slot of the batch."""
    if isinstance(value, str | bytes) or not isinstance(value, Iterable):
        return None if value is None else whole(name, value)
    listed = tuple(value)
    whole(f"the number of lengths in {name}", len(listed), 1, MAX_SEQUENCES)
    return whole(name, listed[0]) if len(listed) == 1 else tuple(whole(name, each, 0) for each in listed)


def _window(value: object) -> tuple[int, int] | None:
    if value is None:
        return None
    if isinstance(value, str) or not isinstance(value, Sequence) or len(value) != 2:
        raise InputError(f"window must be a pair (left, right), not {shown(value)}")
    left, right = (-1 if side is None else whole("a side of the window", side, -1) for side in value)
    return None if left == right == -1 else (left, right)


def _range(lengths: Lengths | None) -> str:
    if not isinstance(lengths, Sequence):
        return str(lengths)
    return f"{min(lengths)}..{max(lengths)}" if min(lengths) < max(lengths) else str(lengths[0])
