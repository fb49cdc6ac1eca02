"""The vendor's strategies that cut the output into tiles: sliding window, a resident operand, and StreamK."""

from dataclasses import replace

from opt_model.baselines.vendor_matmul.search import base_depth, l1_steps, search_tile
from opt_model.baselines.vendor_matmul.shape import KIB, Shape, Tiling, ceil, down, up

_MAX_STEPS = 4


def plain_window(s: Shape) -> Tiling:
    """MatMulV3's sliding window, or one of its resident variants."""
    m, n, memory_bound = search_tile(s)
    k = base_depth(s, m, n)
    cores, rows, columns = s.chip.cores, ceil(s.m, m), ceil(s.n, n)
    row_bytes = s.n * s.out_size
    through_ub = s.chip.vectors_per_core == 2 and s.k <= 256 <= s.m and rows * columns > cores
    through_ub = through_ub and row_bytes > 256 and row_bytes % 128 != 0
    if memory_bound:
        room = 3 * s.chip.l1_bytes // 4 - up(s.k) * s.size * up(s.m) - 2 * n * s.bias_size
        if not through_ub and columns > cores and (s.k > 128 or rows == 1) and room >= 0:
            return resident_a(s, m, n, k, 2 * n * s.bias_size)
        if rows > cores and up(s.n) * (up(s.k) * s.size + s.bias_size) <= 3 * s.chip.l1_bytes // 4:
            return replace(resident_b(s, m, n, k), through_ub=through_ub)
    steps = (s.chip.l1_bytes - KIB * bool(s.bias_size)) // (2 * (m + n) * k * s.size)
    tiling = _window(s, m, n, k, l1_steps(s, m, n, k) if through_ub else steps)
    return replace(tiling, tail_pieces=_tail_pieces(s, m, n, rows * columns), through_ub=through_ub)


def batched_window(s: Shape) -> Tiling:
    """BatchMatMulV3's sliding window, which never splits the tail. A broadcast batch gets a fixed tile."""
    if not s.same_batch:
        k = s.elements(128)
        return _window(s, 256, 256, k, l1_steps(s, 256, 256, k))
    m, n, _ = search_tile(s)
    k = base_depth(s, m, n)
    steps = l1_steps(s, m, n, k)
    roomy = 4 * (k * steps * (m + n) * s.size + 4 * n * bool(s.bias_size)) <= s.chip.l1_bytes
    return replace(_window(s, m, n, k, steps), l1_buffers=4 if roomy else 2)


def batched_resident(s: Shape) -> Tiling | None:
    """A broadcast operand that is small stays in L1, if the other one is large."""

    def pays(side: Shape) -> bool:
        chip, depth_bytes = side.chip, up(side.k) * side.size
        large = side.batch_b * depth_bytes * up(side.n) >= chip.cores * chip.l1_bytes
        large = large or side.batch_b * ceil(side.n, 256) >= 4 * chip.cores
        return side.batch_a == 1 and side.m <= 256 and 2 * up(side.m) * depth_bytes <= chip.l1_bytes and large

    if pays(s):
        return resident_a(s, 256, 256, s.elements(128), 2 * 256 * s.bias_size)
    return resident_b(s, 256, 256, s.elements(128)) if pays(s.mirrored()) else None


def resident_a(s: Shape, m: int, n: int, k: int, bias_bytes: int) -> Tiling:
    chip, kept_bytes = s.chip, up(s.m) * up(s.k) * s.size
    room = s.elements(chip.l1_bytes - kept_bytes - bias_bytes)
    n = max(16, min(n, down(min(room // (2 * k), chip.l0c_bytes // (8 * m)))))
    if not s.batched:
        n = min(n, up(ceil(s.n, chip.cores)))
    if not s.trans_b and n > s.elements(128):
        n = down(n, s.elements(128))
    fitting = room // (2 * k * n)
    most = max(1, min(ceil(s.k, k), fitting, _MAX_STEPS))
    if s.trans_b and most == fitting and most * k % 256 and 2 * k * m <= s.half_l0:
        k *= 2
        n = min(n, s.half_l0 // k)

    def long_enough(steps: int) -> bool:
        return n * steps * k * s.size >= 48 * KIB and not (s.trans_b and steps * k * s.size % 256)

    steps = next(filter(long_enough, range(1, most)), most)
    roomy = 4 * n * steps * k * s.size + kept_bytes + (0 if s.batched else 2 * bias_bytes) <= chip.l1_bytes
    columns = ceil(s.n, n)
    pieces = 1
    if not s.batched and columns > chip.cores and (last := columns % chip.cores):
        while (pieces + 1) * last <= chip.cores and _may_cut(s, n, pieces, contiguous=not s.trans_b):
            pieces += 1
    return replace(
        _window(s, m, n, k, steps),
        strategy="a_full_load",
        cores=min(chip.cores, s.batch * columns),
        l1_buffers=4 if roomy else 2,
        tail_pieces=(1, pieces),
    )


def resident_b(s: Shape, m: int, n: int, k: int) -> Tiling:
    mirror = resident_a(s.mirrored(), n, m, k, up(s.n) * s.bias_size)
    pieces = (mirror.tail_pieces[1], 1)
    return replace(mirror, strategy="b_full_load", base_m=mirror.base_n, base_n=mirror.base_m, tail_pieces=pieces)


def stream_k(s: Shape) -> Tiling | None:
    """Split the K of every tile if there are few, or else of the last round's tiles alone."""
    if s.chip.vectors_per_core != 2 or not s.same_batch:
        return None
    cores, rows, columns = s.chip.cores, ceil(s.m, 256), ceil(s.n, 256)
    grain = 32 if s.strict_fp32 else 256
    few_tiles = s.batch * ceil(s.m, grain) * ceil(s.n, grain) <= cores // 2
    too_long = s.batched and s.strict_fp32 and s.k > 2_000_000
    last = rows * columns % cores
    if few_tiles and not too_long and up(s.k, 256) >= s.elements(max(8192, 256 * cores)):
        share = cores // s.batch
        rows, columns = (share // 2 if share // 3 < count < share // 2 else count for count in (rows, columns))
        m, n, ways = up(ceil(s.m, rows)), up(ceil(s.n, columns)), max(1, share // (rows * columns))
        steps = None
    elif s.batched or s.m % 256 or s.n % 256 or s.k < s.elements(max(8192, 128 * cores)):
        return None
    elif rows * columns >= cores and 1 <= last <= cores // 2:
        m, n, ways = 256, 256, cores // last
        steps = 3 if s.bias_size else None
    else:
        return None
    core_k = ceil(s.k, ways)
    if s.nz and not s.batched:
        core_k = up(core_k, 8 if s.trans_b and s.size == 4 else 16)
    k = min(core_k, max(16, down(s.half_l0 // max(m, n), s.elements(128) if s.k_contiguous else 16)))
    tiling = _window(s, m, n, k, steps or l1_steps(s, m, n, k))
    return replace(tiling, strategy="streamk", cores=cores, core_k=core_k, l0c_buffers=1)


def _window(s: Shape, m: int, n: int, k: int, steps: int) -> Tiling:
    return Tiling(
        strategy="asw",
        base_m=m,
        base_n=n,
        base_k=k,
        l1_k=k * max(1, min(steps, _MAX_STEPS)),
        cores=min(s.chip.cores, s.batch * ceil(s.m, m) * ceil(s.n, n)),
        l0c_buffers=2 if 8 * m * n <= s.chip.l0c_bytes else 1,
    )


def _tail_pieces(s: Shape, m: int, n: int, tiles: int) -> tuple[int, int]:
    cores = s.chip.cores
    last = tiles % cores if tiles > cores else 0
    along_m = along_n = 1
    while last and (along_m + 1) * along_n * last <= cores and _may_cut(s, m, along_m, contiguous=s.trans_a):
        along_m += 1
        if along_m * (along_n + 1) * last <= cores and _may_cut(s, n, along_n, contiguous=not s.trans_b):
            along_n += 1
    return along_m, along_n


def _may_cut(s: Shape, side: int, pieces: int, *, contiguous: bool) -> bool:
    return not contiguous or ceil(side, pieces) * s.size > 128
