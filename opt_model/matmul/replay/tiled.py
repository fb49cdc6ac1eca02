"""The loop nest of `asw` and `stream_k`."""

from collections.abc import Iterable
from itertools import zip_longest

import numpy as np

from opt_model.errors import InputError
from opt_model.matmul.replay.core import PING_PONG, Core, Steps
from opt_model.matmul.replay.inputs import Array
from opt_model.matmul.replay.launch import WORD_BITS, Launch, Operand, batch_of
from opt_model.matmul.replay.memory import cut, index, padded
from opt_model.matmul.replay.order import Tile, tail_of, waves_of

_SLOT_ELEMENTS = 256 * 256  # of each core's workspace


def together(work: Iterable[Steps]) -> None:
    for _ in zip_longest(*work):
        pass


def run(launch: Launch, cores: list[Core]) -> dict[str, int]:
    """Returns the counts that only this loop nest has."""
    plan = launch.plan
    *earlier, last = waves_of(plan, launch.products, launch.b.extent, launch.grouped)
    counts = {"tiles": sum(map(len, earlier)) + len(last), "waves": len(earlier) + 1, "last_wave_tiles": len(last)}
    workers = [_Worker(core) for core in cores]
    if plan.resident != "none":
        together(worker.load_resident() for worker in workers)
    if plan.branch == "asw":
        earlier.append(tail_of(plan, last, launch.b.extent))
    for wave in earlier:
        _check_cores(len(wave), len(cores))
        together(worker.whole_tile(tile) for worker, tile in zip(workers, wave, strict=False))
    if plan.branch == "stream_k":
        counts["partial_bytes"] = _split_along_k(launch, workers, last)
    return counts


class _Worker:
    def __init__(self, core: Core) -> None:
        self.core, self.launch, self.plan = core, core.launch, core.plan
        self.slot = np.zeros((0, 0))
        self._resident = np.zeros((0, 0, 0))

    def load_resident(self) -> Steps:
        operand = self.launch.a if self.plan.resident == "a" else self.launch.b
        batch, *others = {batch_of(i, operand.batches) for i, rows in enumerate(self.launch.products) if rows}
        if others:
            raise InputError(f"the plan keeps {operand.name.upper()} in L1, but not every tile uses the same one")
        self._resident = yield from self.core.load_whole(operand, batch)

    def whole_tile(self, tile: Tile) -> Steps:
        accumulator = self._accumulator(tile, with_bias=True)
        yield from self._accumulate(tile, self.launch.k, accumulator)
        self.core.drain(range(tile.product, tile.product + 1), tile.rows, tile.columns, accumulator)

    def partial_tile(self, tile: Tile, k: range) -> Steps:
        """The sums go to this core's workspace slot as whole fractals."""
        accumulator = self._accumulator(tile, with_bias=k.start == 0)
        yield from self._accumulate(tile, k, accumulator)
        self.slot = np.zeros((padded(len(tile.rows)), padded(len(tile.columns))))
        if self.slot.size > _SLOT_ELEMENTS:
            raise InputError("the plan's partial tiles overflow a workspace slot")
        self.slot[: len(tile.rows), : len(tile.columns)] = accumulator[0]
        self.core.work.drained_bits += self.slot.size * WORD_BITS

    def _accumulator(self, tile: Tile, with_bias: bool) -> Array:
        bias = self.core.load_bias(tile.product, tile.columns, PING_PONG) if with_bias else None
        return self.core.accumulator(1, len(tile.rows), len(tile.columns), bias)

    def _accumulate(self, tile: Tile, k: range, accumulator: Array) -> Steps:
        for chunk in cut(k, self.plan.l1_k):
            a = self._block(self.launch.a, tile.product, tile.rows, chunk, chunk.start > k.start)
            b = self._block(self.launch.b, tile.product, tile.columns, chunk, chunk.start > k.start)
            yield
            self.core.multiply(a, b, accumulator)

    def _block(self, operand: Operand, product: int, extent: range, k: range, continued: bool) -> Array:
        if operand.name == self.plan.resident:
            return self._resident[:, *index(extent, k)]
        region = batch_of(product, operand.batches), extent, k
        return self.core.load(operand, region, self.plan.l1_buffers, continued)


def _split_along_k(launch: Launch, workers: list[_Worker], wave: list[Tile]) -> int:
    """Run the wave in slices of K, and add them up. Returns the bytes of the partial sums."""
    split = launch.plan.split_k
    _check_cores(len(wave) * split, len(workers))
    slices = cut(launch.k, padded(len(launch.k[::split]), launch.k_step))
    teams = [workers[i * split :][: len(slices)] for i in range(len(wave))]
    together(
        worker.partial_tile(tile, k)
        for tile, team in zip(wave, teams, strict=True)
        for worker, k in zip(team, slices, strict=True)
    )
    # After a barrier, a Vector core takes one row of every slot at a time, and adds them in a fixed order.
    for tile, team in zip(wave, teams, strict=True):
        adder = team[0].core
        adder.release("ub")
        for number, row in enumerate(cut(tile.rows, 1)):
            partial_rows = np.array([worker.slot[number] for worker in team])
            adder.hold("ub", "partial rows", PING_PONG, partial_rows.size * WORD_BITS)
            launch.write(tile.product, row, tile.columns, partial_rows.sum(axis=0)[: len(tile.columns)])
    return sum(worker.slot.size for worker in workers) * WORD_BITS // 8


def _check_cores(pieces: int, cores: int) -> None:
    if pieces > cores:
        raise InputError(f"the plan's last wave has {pieces} pieces for {cores} cores")
