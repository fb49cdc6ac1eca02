"""The batch matmul note as published: `select_tiling`, four candidate generators, its latency model and `decide`.

Its errors are kept: Cube time is half the true time, one core gets the whole chip's bandwidth, the loads of A and B
overlap, `base_k` is not aligned, and ASW splits drop their remainder.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from opt_model.hardware import Chip

CUBE_RATE = 8192 * 1.65e9  # FLOP/s, which the note divides multiply-adds by
HBM_RATE = 1.6e12
L2_RATE = 5.2e12
MTE1_RATE = 422.4e9


class Limits(NamedTuple):
    """The note's chip. On another one the procedure gets that chip's cores and buffers, and keeps its rates."""

    cores: int = 32
    l0a_bytes: int = 65536
    l0b_bytes: int = 65536
    l0c_bytes: int = 262144
    l1_bytes: int = 524288

    @classmethod
    def of(cls, chip: Chip) -> "Limits":
        return cls(*(getattr(chip, name) for name in cls._fields))

    def halvings(self, count: int) -> list[int]:
        return [self.cores >> shift for shift in range(count) if self.cores >> shift]


class Job(NamedTuple):
    batch: int
    m: int
    n: int
    k: int
    in_bytes: Fraction = Fraction(2)
    out_bytes: Fraction = Fraction(2)
    limits: Limits = Limits()


class Grid(NamedTuple):
    """Cores along each axis."""

    k: int = 1
    batch: int = 1
    m: int = 1
    n: int = 1

    @property
    def cores(self) -> int:
        return self.k * self.batch * self.m * self.n


@dataclass(frozen=True)
class Candidate:
    branch: str  # MergeBatch, IterBatch, ASW_Basic or StreamK
    job: Job  # after any fold
    grid: Grid
    extents: tuple[int, int, int, float]  # one core's batch, M, N and K
    tile: tuple[int, int, int]
    batch_l0: int = 1
    batch_l1: int = 1
    fold: str = "none"

    @property
    def seconds(self) -> dict[str, float]:
        """Each pipeline under the note's model."""
        (batch, m, n, k), (base_m, base_n, _), size = self.extents, self.tile, float(self.job.in_bytes)

        def load(first_bytes: float, times: float) -> float:
            return first_bytes / HBM_RATE + first_bytes * (times - 1) / L2_RATE

        out_bytes = batch * m * n * float(self.job.out_bytes)
        return {
            "mmad": batch * m * n * k * self.batch_l0 / (CUBE_RATE * (2 if size <= 1 else 1)),
            "mte2": max(load(batch * m * k * size, n / base_n), load(batch * n * k * size, m / base_m)),
            "mte1": batch * (m / base_m) * (n / base_n) * k * (base_m + base_n) * size / MTE1_RATE,
            "fixpipe": out_bytes / L2_RATE + out_bytes / HBM_RATE,
            "reduce": self.grid.k * batch * m * n * 4 / HBM_RATE if self.branch == "StreamK" else 0.0,
        }

    @property
    def total_seconds(self) -> float:
        return max(self.seconds.values())

    @property
    def dropped(self) -> dict[str, int]:
        """How much of each axis no core computes."""
        sizes = {"batches": self.job.batch, "rows": self.job.m, "columns": self.job.n}
        covered = (cores * int(extent) for cores, extent in zip(self.grid[1:], self.extents, strict=False))
        return {axis: size - done for (axis, size), done in zip(sizes.items(), covered, strict=True) if done < size}


@lru_cache(maxsize=4096)
def select_tiling(
    m: int,
    n: int,
    k: int,
    in_bytes: Fraction = Fraction(2),
    limits: Limits = Limits(),  # noqa: B008 - a tuple
) -> tuple[int, int, int] | None:
    """The tile of the largest volume, then one that divides the extents. None for an extent under 16."""
    bits = int(8 * in_bytes)
    ranked = []
    for base_m in range(16, min(m, 256) + 1, 16):
        for base_n in range(16, min(n, 256, limits.l0c_bytes // (4 * base_m)) + 1, 16):
            depth = min(8 * limits.l0a_bytes // (base_m * bits), 8 * limits.l0b_bytes // (base_n * bits))
            excess = depth - 8 * limits.l1_bytes // (2 * (base_m + base_n) * bits)
            depth -= max(0, excess + -excess % 16)
            if depth >= 16:
                divides = m % base_m == 0 and n % base_n == 0
                ranked.append((base_m * base_n * min(depth, k), divides, base_m, base_n, min(depth, k)))
    return max(ranked)[2:] if ranked else None


def _up(a: int, b: int) -> int:
    return -(-a // b)


def _tiled(branch: str, job: Job, grid: Grid, batch: int, m: int, n: int) -> Iterator[Candidate]:
    if tile := select_tiling(m, n, job.k // grid.k, job.in_bytes, job.limits):
        yield Candidate(branch, job, grid, (batch, m, n, job.k / grid.k), tile)


def merge_batch(job: Job) -> Iterator[Candidate]:
    _, m, n, k, size, _, limits = job
    if m * n >= 128 * 128:
        return
    for cores in limits.halvings(3):
        each = _up(job.batch, cores)
        merged = next((b for b in range(min(each, 4), 1, -1) if b * m * b * n * 4 <= limits.l0c_bytes), 0)
        if merged:
            depth = min(limits.l0a_bytes // (merged * m * size), limits.l0b_bytes // (merged * n * size))
            loads = range(min(each, 8), merged, -1)
            loaded = next((b for b in loads if 2 * b * (m + n) * depth * size <= limits.l1_bytes), merged)
            yield Candidate("MergeBatch", job, Grid(batch=cores), (each, m, n, k), (m, n, depth), merged, loaded)


def iter_batch(job: Job) -> Iterator[Candidate]:
    for cores in Limits(min(job.limits.cores, job.batch)).halvings(3):
        yield from _tiled("IterBatch", job, Grid(batch=cores), _up(job.batch, cores), job.m, job.n)


def asw_basic(job: Job) -> Iterator[Candidate]:
    batch, m, n, *_ = job
    cores, counts = job.limits.cores, job.limits.halvings(3)
    if batch >= cores:
        grids = [Grid(batch=count) for count in counts]
    else:
        grids = [Grid(m=count) for count in counts if m >= cores] + [Grid(n=count) for count in counts if n >= cores]
    if batch == 1 and m * n >= cores:
        grids += [Grid(m=rows, n=cores // rows) for rows in (8, 4, 2) if rows <= cores]
    for grid in grids:
        yield from _tiled("ASW_Basic", job, grid, batch // grid.batch, m // grid.m, n // grid.n)


def _divisors(number: int) -> list[int]:
    return [divisor for divisor in range(1, number + 1) if number % divisor == 0]


def stream_k(job: Job) -> Iterator[Candidate]:
    batch, m, n, k, *_ = job
    for parts in job.limits.halvings(job.limits.cores.bit_length()):
        left = job.limits.cores // parts
        for batches in _divisors(min(left, batch)) if parts * 256 <= k else ():
            for rows in _divisors(min(left // batches, m // 16)):
                grid = Grid(parts, batches, rows, left // batches // rows)
                if grid.n * 16 <= n:
                    for found in _tiled("StreamK", job, grid, _up(batch, batches), _up(m, rows), _up(n, grid.n)):
                        if found.seconds["mmad"] >= 10 * found.seconds["reduce"]:
                            yield found


def decide(job: Job, broadcast: str = "") -> Candidate | None:
    """The first of the fastest candidates, or None if there is none. `broadcast` names an operand with one batch."""
    fold = {"a": "n", "b": "m"}.get(broadcast, "none") if job.batch > 1 else "none"
    if fold == "m":
        job = job._replace(batch=1, m=job.batch * job.m)
    elif fold == "n":
        job = job._replace(batch=1, n=job.batch * job.n)
    candidates = [found for generate in (merge_batch, iter_batch, asw_basic, stream_k) for found in generate(job)]
    # Ties are common and decide the worked examples, so the last bits of a float must not break them.
    chosen = min(candidates, key=lambda candidate: float(f"{candidate.total_seconds:.9e}"), default=None)
    return chosen and replace(chosen, fold=fold)
