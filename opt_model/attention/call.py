"""An attention call as the model sees it: no defaults, one kind of mask, and equal sequences counted together."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import gcd
from typing import NamedTuple

from opt_model.dtypes import Dtype
from opt_model.errors import MAX_SIZE


class Span(NamedTuple):
    """`copies` sequences with these lengths."""

    queries: int
    keys: int
    copies: int

    @staticmethod
    def counted(queries: int | Sequence[int], keys: int | Sequence[int], batch: int) -> tuple["Span", ...]:
        if isinstance(queries, int) and isinstance(keys, int):
            return (Span(queries, keys, batch),)
        pairs = zip(*([each] * batch if isinstance(each, int) else each for each in (queries, keys)), strict=True)
        return tuple(Span(q, k, copies) for (q, k), copies in sorted(Counter(pairs).items()) if q)


@dataclass(frozen=True, kw_only=True)
class Call:
    """Query `t` sees the keys from `t + offset - left` to `t + offset + right`, where offset = keys - queries."""

    head_dim: int
    v_dim: int
    heads: int
    kv_heads: int
    spans: tuple[Span, ...]
    left: int  # MAX_SIZE for no limit
    right: int
    shared_kv: bool
    dtype: Dtype
    kv_dtype: Dtype
    page_size: int | str | None

    @property
    def group(self) -> int:
        return self.heads // self.kv_heads

    @property
    def dims(self) -> str:
        return str(self.head_dim) + f"/{self.v_dim}" * (self.v_dim != self.head_dim)

    @property
    def masked(self) -> bool:
        return min(self.left, self.right) < MAX_SIZE

    @cached_property
    def hides_scores(self) -> bool:
        """A causal mask over single queries hides nothing, and needs no work."""
        return any(self.scores_seen(span) < span.queries * span.keys for span in self.spans)

    @property
    def windowed(self) -> bool:
        return self.left < MAX_SIZE or 0 < self.right < MAX_SIZE

    @property
    def page(self) -> int | None:
        """The page size, if it is given. Only then can a page end inside a block."""
        return self.page_size if isinstance(self.page_size, int) else None

    @property
    def widened(self) -> bool:
        return self.kv_dtype != self.dtype

    @property
    def out_bits(self) -> int:
        return max(16, self.dtype.bits)

    @cached_property
    def repeats(self) -> int:
        """How often the batch repeats itself. Work is counted for one repeat and one KV head, to keep numbers small."""
        return gcd(*(span.copies for span in self.spans))

    @cached_property
    def most_queries(self) -> int:
        return max(span.queries for span in self.spans)

    @cached_property
    def most_keys(self) -> int:
        return max(map(self.keys_seen, self.spans))

    def keys_seen(self, span: Span) -> int:
        """The keys that some query sees."""
        return min(span.keys, span.queries + self.left)

    def scores_seen(self, span: Span) -> int:
        """The pairs of a query and a key that the mask leaves, for one head."""

        def triangle(side: int) -> int:
            return side * (side + 1) // 2 if side > 0 else 0

        after, before = span.queries - 1 - self.right, span.keys - 1 - self.left
        hidden = triangle(after) - triangle(after - span.keys) + triangle(before) - triangle(before - span.queries)
        return span.queries * span.keys - hidden
