"""The vendor's search for a base tile, which trades traffic against the balance of the last round."""

from math import isqrt

from opt_model.baselines.vendor_matmul.shape import KIB, Shape, ceil, down, up

_TIE = 1e-9


def cube_bound_traffic(s: Shape) -> float:
    """The largest 1/m + 1/n at which the vendor counts a tile as Cube-bound."""
    l2_over_hbm = s.chip.l2_rate / s.chip.ddr_rate
    spill = max(1, s.batch_a * (s.m + s.n) * s.k * s.size / max(1, s.chip.l2_bytes))
    peak: float = s.chip.l2_rate / 8192 * (16 if s.strict_fp32 else 1)
    return peak - spill * (l2_over_hbm - 1) * (1 / s.m + 1 / s.n) - (1 + l2_over_hbm) / s.k


def search_tile(s: Shape) -> tuple[int, int, bool]:
    """The tile, and whether it still counts as memory-bound."""
    threshold = cube_bound_traffic(s)
    accumulators = s.chip.l0c_bytes // 4
    first_m = min(up(s.m), 256)
    first_n = max(16, min(up(s.n), down(accumulators // first_m)))
    memory_bound = 1 / first_m + 1 / first_n > threshold

    row = s.elements(128 if memory_bound else 64)
    step_m = row if s.trans_a else 16
    step_n = 16 if s.trans_b else row
    if s.k < s.m * s.n / (s.chip.l2_rate / s.chip.ddr_rate * (s.m + s.n)):
        step_n = s.elements(256)
    longest = _longest_side(s, memory_bound)
    cap_m = _cap(s.m, step_m, longest)
    cap_n = _cap(s.n, step_n, min(longest, s.chip.bias_table_bytes // 8) if s.bias_size else longest)

    def widest(m: int) -> int:
        return min(cap_n, down(accumulators // m, step_n))

    best_m = max(16, min(cap_m, 256))
    best_n = max(16, widest(best_m))
    traffic, balance = 1 / best_m + 1 / best_n, _balance(s, best_m, best_n)
    threshold *= 0.85
    for m in range(cap_m, 0, -step_m):  # the result depends on this order
        for n in range(widest(m), 0, -step_n):
            new_traffic = 1 / m + 1 / n
            if balance >= 0.9 and new_traffic > traffic and new_traffic > threshold > 0:
                continue
            several_rounds = ceil(s.m, m) * ceil(s.n, n) > s.chip.cores
            if s.strict_fp32 and new_traffic < threshold and min(m, n) < 64 and several_rounds:
                continue
            new_balance = _balance(s, m, n)
            cube_bound = new_traffic <= threshold and new_balance > balance
            saving = traffic / balance - new_traffic / new_balance
            if cube_bound or saving > _TIE or (saving >= -_TIE and new_balance > balance):
                best_m, best_n, traffic, balance = m, n, new_traffic, new_balance
                threshold = new_traffic if cube_bound else threshold
    return min(best_m, up(s.m)), min(best_n, up(s.n)), traffic > threshold


def base_depth(s: Shape, m: int, n: int) -> int:
    """The K of the base tile."""
    most = s.half_l0 // max(m, n)
    if up(s.k) <= most:
        return up(s.k)
    if not s.k_contiguous:
        return max(16, down(most))
    if most * s.size >= 256:
        return down(most, s.elements(256))
    return next((k for k in (128, 64, 32) if k <= most), 16)


def l1_steps(s: Shape, m: int, n: int, k: int) -> int:
    """Base blocks of K in one load into L1: more, until the load is 48 KiB and its rows are aligned."""
    unit = s.elements(512) if s.k_contiguous else 16
    steps = 1
    for more in range(2, min(ceil(s.k, k), 8) + 1):
        depth_bytes = more * k * s.size
        if 2 * (m + n) * depth_bytes > s.chip.l1_bytes - 8 * n * bool(s.bias_size):
            break
        if 4 * max(m, n) * depth_bytes > s.chip.l1_bytes:
            break
        small = max(m, n) * steps * k * s.size < 48 * KIB
        if steps * k % unit:
            steps = more if depth_bytes % 256 == 0 or small else steps
        elif more * k % unit == 0 and small:
            steps = more
    return steps


def _longest_side(s: Shape, memory_bound: bool) -> int:
    l0_k = min(up(s.k), 16 if memory_bound else s.elements(128))
    l1_k = min(up(s.k), s.elements(256 if memory_bound and not s.batched else 512) if s.k_contiguous else 16)
    return min(s.half_l0 // l0_k, s.chip.l0c_bytes // 64, s.elements(s.chip.l1_bytes) // (4 * l1_k))


def _cap(length: int, step: int, longest: int) -> int:
    return min(up(length, 16 if length < step else step), down(longest, step))


def _balance(s: Shape, m: int, n: int) -> float:
    """The share of the cores' time that is useful, allowing for a split of the last round."""
    cores = s.chip.cores
    tiles = s.batch_a * ceil(s.m, m) * ceil(s.n, n)
    rounds = ceil(tiles, cores) - 1
    pieces = cores // (tiles - cores * rounds)
    area = (s.m if s.m <= 16 else m) * (s.n if s.n <= 16 else n)
    last = 1.0
    if not s.batched and rounds and area // pieces >= 4096:
        last = 1 / down(pieces, isqrt(pieces))
    return s.batch_a * s.m * s.n / (cores * (rounds + last) * area)
