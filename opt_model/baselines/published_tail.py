"""The tail-wave note as published: its strategies A0, A1a, A1b and B, and its decision table. Errors included.

The formulas take plain integers and nodes of the algebra alike, so the audit can hand them to CP-SAT.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from math import gcd, isqrt, lcm, sqrt
from typing import NamedTuple

from opt_model.algebra import Expr, Term, both, ceil_div, maximum, minimum, round_up, select
from opt_model.errors import InputError, flag, whole

STEP = 16
MAX_SIDE = 1024
D_VALUE_BYTES = 256  # the shortest row that loads at full speed
FLIP_SIDE = 187  # as printed

Tile = tuple[int, int]


@dataclass(frozen=True)
class Rates:
    """One core's rates, per second. The note prints none; these are the ones that its thresholds imply."""

    cores: int = 32
    flops: Fraction = Fraction(486 * 10**12, 32)
    l2_bytes: Fraction = Fraction(52 * 10**11, 32)
    hbm_bytes: Fraction = Fraction(16 * 10**11, 32)
    max_tile_area: int = 65536  # fp32 results in L0C


class Timed(NamedTuple):
    """A strategy with one choice of its new tile."""

    legal: Term  # a flag
    ticks: Term


@dataclass(frozen=True)
class Waves:
    """A batch matmul cut into `tile_m x tile_n` blocks. The note leaves that first pass open, so it is an input."""

    m: Term
    n: Term
    k: int
    tile_m: int
    tile_n: int
    batch: int = 1
    beyond_l2: bool = False  # every load comes from HBM
    in_bytes: int = 2
    out_bytes: int = 2
    rates: Rates = Rates()

    def __post_init__(self) -> None:
        for name in ("m", "n", "k", "tile_m", "tile_n", "batch", "in_bytes", "out_bytes"):
            if not isinstance(value := getattr(self, name), Expr):
                whole(name, value)
        flag("beyond_l2", self.beyond_l2)
        if self.tile_m % STEP or self.tile_n % STEP or max(self.tile_m, self.tile_n) > MAX_SIDE:
            raise InputError(f"the sides of a tile must be multiples of {STEP}, up to {MAX_SIDE}")

    @cached_property
    def _unit_seconds(self) -> tuple[Fraction, Fraction, Fraction]:
        """Cube time for a 16 x 16 piece of a block, load time for 16 of its rows or columns, and that piece's write."""
        rates = self.rates
        read_rate = rates.hbm_bytes if self.beyond_l2 else rates.l2_bytes
        return (
            2 * STEP * STEP * self.k / rates.flops,
            STEP * self.k * self.in_bytes / read_rate,
            STEP * STEP * self.out_bytes / rates.hbm_bytes,
        )

    @cached_property
    def tick_seconds(self) -> Fraction:
        """The longest unit in which every block time is whole."""
        tops, bottoms = zip(*(each.as_integer_ratio() for each in self._unit_seconds), strict=True)
        return Fraction(gcd(*tops), lcm(*bottoms))

    @cached_property
    def _unit_ticks(self) -> list[int]:
        return [int(each / self.tick_seconds) for each in self._unit_seconds]

    def block_ticks(self, side_m: Term, side_n: Term) -> tuple[Term, Term, Term]:
        """Cube, load and write-out of one block."""
        (cube, load, write), rows, columns = self._unit_ticks, side_m // STEP, side_n // STEP
        return rows * columns * cube, (rows + columns) * load, rows * columns * write

    def blocks_of(self, side_m: Term, side_n: Term) -> Term:
        return self.batch * _pieces(self.m, self.n, side_m, side_n)

    @cached_property
    def blocks(self) -> Term:
        return self.blocks_of(self.tile_m, self.tile_n)

    @cached_property
    def waves(self) -> Term:
        return ceil_div(self.blocks, self.rates.cores)

    @cached_property
    def last_blocks(self) -> Term:
        """From 1 to all of the cores."""
        return maximum(1, minimum(self.rates.cores, self.blocks - (self.waves - 1) * self.rates.cores))

    @cached_property
    def main_ticks(self) -> Term:
        return maximum(*self.block_ticks(self.tile_m, self.tile_n))

    @cached_property
    def is_area_type(self) -> bool:
        cube, load, write = self.block_ticks(self.tile_m, self.tile_n)
        return bool(maximum(cube, write) >= load)

    def a1b(self, side_m: Term, side_n: Term) -> Timed:
        """The region of the last wave is cut again, into at most one piece for each core."""
        fits = self._tail_pieces(side_m, side_n) <= self.rates.cores
        ticks = (self.waves - 1) * self.main_ticks + maximum(*self.block_ticks(side_m, side_n))
        return Timed(both(fits, self._allows(side_m, side_n)), ticks)

    def b(self, side_m: Term, side_n: Term) -> Timed:
        """One new tile everywhere, in no more waves than before."""
        fits = self.blocks_of(side_m, side_n) <= self.waves * self.rates.cores
        return Timed(both(fits, self._allows(side_m, side_n)), self.waves * maximum(*self.block_ticks(side_m, side_n)))

    def general_b(self, side_m: Term, side_n: Term) -> Timed:
        """One tile everywhere, in any number of waves."""
        waves = ceil_div(self.blocks_of(side_m, side_n), self.rates.cores)
        return Timed(self._allows(side_m, side_n), waves * maximum(*self.block_ticks(side_m, side_n)))

    @property
    def largest_area(self) -> int:
        return max(self.rates.max_tile_area, self.tile_m * self.tile_n)

    def tiles(self) -> Iterator[Tile]:
        """The main tile, then every tile that L0C holds."""
        yield self.tile_m, self.tile_n
        for side_m in range(STEP, MAX_SIDE + 1, STEP):
            for side_n in range(STEP, min(MAX_SIDE, self.largest_area // side_m) + 1, STEP):
                yield side_m, side_n

    def _allows(self, side_m: Term, side_n: Term) -> Term:
        shortest_row = STEP if self.is_area_type else min(self.tile_n, D_VALUE_BYTES // self.in_bytes)
        return both(side_m * side_n <= self.largest_area, side_n >= shortest_row)

    @cached_property
    def _tail_region(self) -> tuple[Term, Term, Term, Term]:
        """Whole batches, then an L: the height of its full-width part, and the height and width of the step."""
        rows, columns = ceil_div(self.m, self.tile_m), ceil_div(self.n, self.tile_n)
        batches = self.last_blocks // (rows * columns)
        rest = self.last_blocks - batches * rows * columns
        full_rows = rest // columns
        top = minimum(self.m, (rows - full_rows) * self.tile_m)
        step_height = top - (rows - full_rows - 1) * self.tile_m
        step_width = maximum(0, self.n - (columns - (rest - full_rows * columns)) * self.tile_n)
        return batches, self.m - top, select(step_width > 0, maximum(0, step_height), 0), step_width

    def _tail_pieces(self, side_m: Term, side_n: Term) -> Term:
        batches, height, step_height, step_width = self._tail_region
        across = _pieces(height, self.n, side_m, side_n) + _pieces(step_height, step_width, side_m, side_n)
        down = _pieces(height + step_height, step_width, side_m, side_n)
        down += _pieces(height, self.n - step_width, side_m, side_n)
        return batches * _pieces(self.m, self.n, side_m, side_n) + minimum(across, down)


def _pieces(height: Term, width: Term, side_m: Term, side_n: Term) -> Term:
    return ceil_div(height, side_m) * ceil_div(width, side_n)


class Outcome(NamedTuple):
    """A strategy at its best tile, with sides that are multiples of 16."""

    tile: Tile
    seconds: Fraction

    @property
    def microseconds(self) -> float:
        return float(self.seconds * 10**6)


def _plain(term: Term) -> int:
    if isinstance(term, Expr):
        raise TypeError("this needs a shape in plain integers")
    return term


def best(job: Waves, strategy: Callable[[Waves, Term, Term], Timed]) -> Outcome:
    """The fastest tile for `Waves.a1b`, `Waves.b` or `Waves.general_b`. A tie keeps the main tile."""
    timed = ((tile, strategy(job, *tile)) for tile in job.tiles())
    tile, ticks = min(((tile, _plain(ticks)) for tile, (legal, ticks) in timed if legal), key=lambda pair: pair[1])
    return Outcome(tile, ticks * job.tick_seconds)


def strategies(job: Waves) -> dict[str, Outcome]:
    """Each of the note's strategies, under the note's own block time."""
    main = (job.tile_m, job.tile_n)
    strips = job.rates.cores // _plain(job.last_blocks)
    strip_m, strip_n = (_plain(round_up(ceil_div(side, strips), STEP)) for side in main)

    def with_tail(tile: Tile) -> Outcome:
        return Outcome(tile, _plain(job.a1b(*tile).ticks) * job.tick_seconds)

    cuts = [tile for tile in ((job.tile_m, strip_n), (strip_m, job.tile_n)) if job.a1b(*tile).legal]
    return {
        "A0": with_tail(main),
        "A1a": min(map(with_tail, cuts), key=lambda outcome: outcome.seconds),
        "A1b": best(job, Waves.a1b),
        "B": best(job, Waves.b),
        "generalised B": best(job, Waves.general_b),
    }


@dataclass(frozen=True)
class Decision:
    """What the note's table answers."""

    row: int  # the first that matches, or 7 if none does
    strategy: str
    microseconds: float  # by the row's own closed form
    matches: tuple[int, ...]  # every row whose condition holds; the note gives no precedence


def decide(job: Waves) -> Decision:
    """The note's five steps: the given first pass, the waves, the type, the dValue limit, and the table."""
    cores, n, blocks = job.rates.cores, _plain(job.waves), _plain(job.blocks)
    r = blocks % cores
    rho, g = Fraction(r, cores), Fraction(n * cores, blocks)
    area = job.is_area_type
    flips = rho < Fraction(FLIP_SIDE**2, job.tile_m * job.tile_n)
    rho_dv = Fraction(D_VALUE_BYTES, job.tile_n * job.in_bytes) ** 2
    b_feasible = 1 / g >= rho_dv
    # sqrt(rho_dv) > n/sqrt(g) - (n-1), squared so that it is exact
    crossover = (Fraction(isqrt(rho_dv.numerator), isqrt(rho_dv.denominator)) + n - 1) ** 2 > n * n / g
    block_us = float(_plain(job.main_ticks) * job.tick_seconds * 10**6)
    general = None if area else best(job, Waves.general_b)
    loses = general is not None and general.seconds > best(job, Waves.a1b).seconds
    table = {
        1: (r == 0, "A0", n * block_us),
        2: (area and 0 < 2 * r <= cores and not flips, "A1a", block_us * (n - 1 + 1 / (cores // max(r, 1)))),
        3: (area and 2 * r > cores and not flips, "A1b or B", block_us * (n - 1 + rho)),
        4: (area and r > 0 and flips, "B", block_us * n / g),
        5: (not area and r > 0 and rho >= rho_dv and b_feasible, "A1b", block_us * (n - 1 + sqrt(rho))),
        6: (not area and r > 0 and rho < rho_dv and crossover and b_feasible, "B", block_us * n / sqrt(g)),
        7: (r > 0 and loses, "A1b", general.microseconds if general else 0.0),
    }
    matches = tuple(row for row, (applies, _, _) in table.items() if applies)
    row = matches[0] if matches else 7
    return Decision(row, table[row][1], float(table[row][2]), matches)
