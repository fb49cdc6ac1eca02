"""A plan's loop nest in NumPy, with counted transfers. It works from the mask itself, and uses no model formula."""

from collections import Counter

import numpy as np

BITS = {"bf16": 16, "fp16": 16, "fp32": 32, "hf32": 32, "int8": 8, "fp8": 8, "mxfp8": 8, "int4": 4, "mxfp4": 4}


def lengths(problem):
    each = (np.broadcast_to(side, problem.batch).tolist() for side in (problem.seq_q, problem.seq_kv))
    return list(zip(*each, strict=True))


def mask_of(problem, queries, keys):
    distance = np.arange(keys)[None, :] - (np.arange(queries)[:, None] + keys - queries)
    left, right = problem.window or (-1, -1)
    seen = ((left < 0) | (distance >= -left)) & ((right < 0) | (distance <= right))
    return seen & (distance <= 0) if problem.causal else seen


def random_inputs(problem, rng):
    """For each sequence: Q by head, and K and V by KV head. The cache holds small integers, as a quantised one does."""
    inputs = []
    for queries, keys in lengths(problem):
        k = rng.integers(-7, 8, (problem.kv_heads, keys, problem.head_dim)) / 8
        v = rng.integers(-7, 8, (problem.kv_heads, keys, problem.v_dim)) / 8
        q = rng.normal(size=(problem.heads, queries, problem.head_dim))
        inputs.append((q, k, k[..., : problem.v_dim] if problem.shared_kv else v))
    return inputs


def reference(problem, inputs):
    """The textbook softmax. A query that sees no key gives zeros."""
    outputs = []
    for q, k, v in inputs:
        k, v = (np.repeat(each, problem.heads // problem.kv_heads, axis=0) for each in (k, v))
        weights = np.exp(q @ k.transpose(0, 2, 1)) * mask_of(problem, q.shape[1], k.shape[1])
        outputs.append(weights @ v / np.maximum(weights.sum(axis=2, keepdims=True), 1e-300))
    return outputs


def row_bytes(dim, dtype):
    scales = len(range(0, dim, 32)) if dtype.startswith("mx") else 0
    return np.packbits(np.zeros(dim * BITS[dtype], bool)).nbytes + scales


class Cache:
    """One head's K or V, in shuffled pages. A load never crosses the end of a page."""

    def __init__(self, rows, page_size, dtype, counts, rng):
        self.size = page_size or max(1, len(rows))
        pages = [rows[start : start + self.size] for start in range(0, len(rows), self.size)]
        self.table = rng.permutation(len(pages))
        self.pool = dict(zip(self.table, pages, strict=True))
        self.row_bytes, self.counts = row_bytes(rows.shape[1], dtype), counts

    def load(self, keys):
        pieces = [
            self.pool[self.table[page]][keys[keys // self.size == page] % self.size]
            for page in np.unique(keys // self.size)
        ]
        self.counts.update(kv_loads=len(pieces), kv_bytes=len(keys) * self.row_bytes)
        return np.concatenate(pieces)


def replay(problem, plan, inputs, rng):
    """The outputs, and what was counted on the way."""
    counts, outputs, group = Counter(), [], problem.heads // problem.kv_heads
    for q, k, v in inputs:
        mask, out = mask_of(problem, q.shape[1], k.shape[1]), np.full((*q.shape[:2], problem.v_dim), np.nan)
        for kv_head in range(problem.kv_heads):
            caches = [Cache(each[kv_head], plan.page_size, problem.kv_dtype, counts, rng) for each in (k, v)]
            heads = range(kv_head * group, (kv_head + 1) * group)
            for together in [heads] if plan.merge_heads == "yes" else [[head] for head in heads]:
                rows = [(head, token) for token in range(q.shape[1]) for head in together]
                for start in range(0, len(rows), plan.block_m):
                    head, token = np.array(rows[start : start + plan.block_m]).T
                    assert np.isnan(out[head, token]).all()
                    out[head, token] = _row_block(problem, plan, q[head, token], mask[token], caches, counts)
        outputs.append(out)
    return outputs, counts


def _row_block(problem, plan, q, mask, caches, counts):
    seen = np.flatnonzero(mask.any(axis=0))
    parts = []
    for blocks in np.array_split(np.unique(seen // plan.block_n), plan.split_kv):
        top, total, result = np.full((len(q), 1), -1e30), np.zeros((len(q), 1)), np.zeros((len(q), problem.v_dim))
        for block in blocks:
            keys = seen[seen // plan.block_n == block]
            k = caches[0].load(keys)
            v = k[:, : problem.v_dim] if plan.keep_k == "yes" else caches[1].load(keys)
            scores = np.where(mask[:, keys], q @ k.T, -np.inf)
            new_top = np.maximum(top, scores.max(axis=1, keepdims=True))
            p, rescale, top = np.exp(scores - new_top), np.exp(top - new_top), new_top
            total = total * rescale + p.sum(axis=1, keepdims=True)
            for piece in np.array_split(np.arange(problem.v_dim), plan.v_split):
                result[:, piece] = result[:, piece] * rescale + p @ v[:, piece]
            fractals = len(range(0, len(q), 16)) * len(np.unique(keys // 16))
            counts.update(blocks=1, score_bytes=fractals * np.zeros((16, 16), np.float32).nbytes)
        total = np.maximum(total, 1e-300)
        parts.append((result / total, top + np.log(total)))
        partial = np.hstack(parts[-1]).astype(np.float32)
        final = result.astype(np.float32 if BITS[problem.dtype] == 32 else np.float16)
        written = partial if plan.split_kv > 1 else final
        counts.update(tasks=1, q_bytes=len(q) * row_bytes(q.shape[1], problem.dtype), written_bytes=written.nbytes)
    results, lse = map(np.array, zip(*parts, strict=True))
    weights = np.exp(lse - lse.max(axis=0))
    return (results * weights).sum(axis=0) / weights.sum(axis=0)
