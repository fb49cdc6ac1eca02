"""The vendor's strategies for many small batches."""

import math

from opt_model.baselines.vendor_matmul.shape import KIB, Shape, Tiling, ceil, down, up


def vector_multiply(s: Shape) -> Tiling | None:
    """With K = 1 the product is elementwise, and the Vector cores do it."""
    row_bytes = s.n * s.size
    fits = (up(s.m * s.size, 32) + (1 + s.m) * up(row_bytes, 32)) <= s.chip.ub_bytes
    suits = s.n > 1 and not 32 < row_bytes <= 256 and row_bytes % 256 != 0
    if s.k == 1 and s.same_batch and s.batch >= 128 and not s.bias_size and not s.nz and suits and fits:
        return Tiling(strategy="to_mul")
    return None


def merge_batch(s: Shape) -> Tiling | None:
    """Several batches in one Cube instruction, of whose product the diagonal blocks are kept."""
    chip, k0 = s.chip, s.elements(32)
    if not s.same_batch or s.nz or s.bias_size or s.strict_fp32:
        return None
    if s.batch < 4 * chip.cores or s.m > s.n or up(s.k, k0) < 64:
        return None
    rows_of_four = 4 * up(s.m) if s.trans_a and s.m > 1 else up(4 * s.m)
    least_k = k0 if s.trans_b and not s.trans_a else 16
    if max(rows_of_four, 4 * up(s.n)) * least_k > s.half_l0 or 32 * rows_of_four * up(s.n) > chip.l0c_bytes:
        return None

    k = max(16, min(down(s.half_l0 // (4 * up(s.n))), 64))
    row_share = (up(s.m) if s.trans_a else s.m) / 16
    volume = row_share * chip.l0c_bytes / (128 * up(s.n))
    fractals = math.ceil(math.sqrt(volume + (15 / 32) ** 2) - 15 / 32)
    per_core = ceil(s.batch, chip.cores)
    merged = min(int(min(volume / fractals, fractals) / row_share), s.half_l0 // (k * up(s.n)))
    merged = min(max(1, merged), per_core)
    m, n = merged * up(s.m) if s.trans_a else up(merged * s.m), merged * up(s.n)
    steps = min(ceil(per_core, merged), s.elements(chip.l1_bytes) // (4 * max(m, n) * k), ceil(up(s.k, k0), k))
    return Tiling(
        strategy="merge_batch",
        base_m=m,
        base_n=n,
        base_k=k,
        l1_k=k * max(1, steps),
        cores=chip.cores,
        l0c_buffers=2,
        batch_l1=merged,
        batch_l0=merged,
    )


def iter_batch(s: Shape) -> Tiling | None:
    """Whole batches in L1, several to a load."""
    chip = s.chip
    a, b, c = up(s.m) * up(s.k), up(s.k) * up(s.n), 4 * up(s.m) * up(s.n)
    room = s.elements(chip.l1_bytes // 2 - up(s.n) * s.bias_size)
    if s.nz or s.batch <= chip.cores or a + b > room:
        return None
    per_core = ceil(s.batch, chip.cores)
    in_l0 = min(s.half_l0 // max(a, b), chip.l0c_bytes // (2 * c))
    if s.same_batch:
        capacity = chip.l1_bytes // (2 * ((a + b) * s.size + up(s.n) * s.bias_size))
        in_l1 = min(capacity, per_core, 8 if (a + b) * s.size > 8 * KIB else per_core)
        fits = in_l0 >= 1 and (not s.bias_size or 8 * up(s.n) <= chip.bias_table_bytes)
    else:
        most = min((room - a) // b if s.batch_a == 1 else (room - b) // a, per_core)
        capacity = in_l1 = next(count for count in range(most, 0, -1) if s.batch % count == 0)
        fits = in_l0 >= 1 or (max(a, b) <= 2 * s.half_l0 and chip.l0c_bytes >= 4 * c)
        if in_l1 < 2:
            return None
    if not fits and s.batch < 0.8 * capacity * up(ceil(s.batch, capacity), chip.cores):
        return None
    m, n, k = (up(s.m), up(s.n), up(s.k)) if fits else _part_of_a_batch(s)
    return Tiling(
        strategy="iter_batch" if s.same_batch else "iter_batch_broadcast",
        base_m=m,
        base_n=n,
        base_k=k,
        l1_k=up(s.k),
        cores=chip.cores,
        l0c_buffers=2,
        batch_l1=in_l1,
        batch_l0=max(1, min(in_l0, in_l1)),
    )


def _part_of_a_batch(s: Shape) -> tuple[int, int, int]:
    shorter = min(up(s.m), up(s.n))
    k = up(s.k) if shorter > up(s.k) else max(1, min(up(s.k), s.half_l0 // shorter))
    m = min(up(s.m), s.half_l0 // k)
    n = min(up(s.n), s.half_l0 // k, s.chip.bias_table_bytes // 8 if s.bias_size else up(s.n))
    while 8 * m * n > s.chip.l0c_bytes:
        m, n = (m - 1, n) if m >= n else (m, n - 1)
    return max(16, down(m)), max(16, down(n)), max(16, down(k))
