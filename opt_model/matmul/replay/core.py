"""One core: its instructions, and a record of what they hold and move."""

from collections.abc import Generator, Iterator
from dataclasses import dataclass

import numpy as np

from opt_model.errors import InputError
from opt_model.matmul.replay.inputs import Array
from opt_model.matmul.replay.launch import WORD_BITS, Launch, Operand, batch_of
from opt_model.matmul.replay.memory import Region, Tensor, cut, index, padded

MEMORIES = ("l0a", "l0b", "l0c", "l1", "ub", "bias_table")
PING_PONG = 2  # buffers of whatever the plan has no field for

Steps = Iterator[None]  # a core's work, which pauses after each round of loads so that the other cores keep up


@dataclass
class CoreWork:
    cube_cycles: int = 0  # without the start-up of instructions
    cube_instructions: int = 0
    read_bits: int = 0  # from global memory
    l0a_bits: int = 0
    l0b_bits: int = 0
    drained_bits: int = 0


class Core:
    """A block on the chip is an array of [batch, extent, K], with any scales already multiplied in."""

    def __init__(self, launch: Launch) -> None:
        self.launch, self.chip, self.plan = launch, launch.chip, launch.plan
        self.work = CoreWork()
        self.peak_bytes = dict.fromkeys(MEMORIES, 0)
        self._rings: dict[str, dict[str, int]] = {memory: {} for memory in MEMORIES}

    def hold(self, memory: str, ring: str, slots: int, bits: int) -> None:
        """Put a block in a ring of equal slots, which are as large as the largest block that the ring has seen."""
        rings = self._rings[memory]
        if (needed := slots * -(-bits // 8)) > rings.get(ring, 0):
            rings[ring] = needed
            self.peak_bytes[memory] = max(self.peak_bytes[memory], sum(rings.values()))
            if (over := self.peak_bytes[memory] - getattr(self.chip, f"{memory}_bytes")) > 0:
                raise InputError(f"the plan overflows {memory.upper()} by at least {over:,} B")

    def release(self, memory: str) -> None:
        self._rings[memory].clear()

    def fetch(self, operand: Operand, region: Region, continued: bool) -> Array:
        """Read from global memory. If this continues along K from the last block, a scale that they share is here."""
        batches, extent, k = region
        if not operand.widened:
            return self._read_scaled(operand, region, continued)
        block = np.empty([len(axis) for axis in region])
        for columns in cut(range(len(extent)), self.plan.base_n):
            for step in cut(range(len(k)), self.plan.base_k):
                part = (batches, extent[index(columns)[0]], k[index(step)[0]])
                block[:, *index(columns, step)] = self._widen(operand, part, continued or step.start > 0)
        return block

    def keep_in_l1(self, operand: Operand, block: Array, k: range, slots: int) -> None:
        """Only a 16-bit type can absorb its scales when it is widened. Otherwise they wait beside the block."""
        rows = len(block) * padded(block.shape[1])
        absorbed = operand.widened and self.launch.cube.bits == 16
        bits = self._cube_bits(rows, len(k)) + (0 if absorbed else _scale_bits(operand, rows, k))
        self.hold("l1", operand.name, slots, bits)

    def load(self, operand: Operand, region: Region, slots: int, continued: bool = False) -> Array:
        block = self.fetch(operand, region, continued)
        self.keep_in_l1(operand, block, region[2], slots)
        return block

    def load_whole(self, operand: Operand, batch: range) -> Generator[None, None, Array]:
        """An operand that stays in L1."""
        parts = []
        for k in cut(self.launch.k, self.plan.base_k):
            parts.append(self.fetch(operand, (batch, operand.extent, k), continued=k.start > 0))
            yield
        block = np.concatenate(parts, axis=2)
        self.keep_in_l1(operand, block, self.launch.k, slots=1)
        return block

    def load_bias(self, product: int, columns: range, slots: int) -> Array | None:
        if (bias := self.launch.bias) is None:
            return None
        self.hold("l1", "bias", slots, padded(len(columns)) * WORD_BITS)
        return self._read(bias, (batch_of(product, len(bias.addresses)), columns, range(1))).reshape(-1)

    def accumulator(self, batches: int, rows: int, columns: int, bias: Array | None) -> Array:
        row_multiple = self.chip.int32_rows if self.launch.cube.name == "int8" else 16
        bits = batches * padded(rows, row_multiple) * padded(columns) * WORD_BITS
        self.hold("l0c", "c", self.plan.l0c_buffers, bits)
        if bias is not None:
            self.hold("bias_table", "bias", PING_PONG, padded(columns) * WORD_BITS)
        return np.zeros((batches, rows, columns)) + (0 if bias is None else bias)

    def multiply(self, a: Array, b: Array, accumulator: Array) -> None:
        """Take two blocks from L1 through L0, `base_k` at a time."""
        batches, rows, columns = accumulator.shape
        fractals = batches * padded(rows) * padded(columns) // (16 * 16)
        depth_per_cycle = self.chip.cube_k(self.launch.cube.name)
        for step in cut(range(a.shape[2]), self.plan.base_k):
            a_bits, b_bits = (self._cube_bits(batches * padded(side), len(step)) for side in (rows, columns))
            self.hold("l0a", "a", self.plan.l0_buffers, a_bits)
            self.hold("l0b", "b", self.plan.l0_buffers, b_bits)
            accumulator += a[:, :, step.start : step.stop] @ b[:, :, step.start : step.stop].swapaxes(1, 2)
            self.work.l0a_bits += a_bits
            self.work.l0b_bits += b_bits
            self.work.cube_instructions += batches
            self.work.cube_cycles += fractals * len(step[::depth_per_cycle])

    def drain(self, products: range, rows: range, columns: range, results: Array) -> None:
        """Finished results leave L0C, converted to the output's dtype."""
        if self.plan.output == "ub":
            if not self.chip.l0c_to_ub_rate:
                raise InputError(f"the plan writes through UB, but {self.chip.name} has no path from L0C to UB")
            share = len(products) * self._vector_share(len(rows)) * padded(len(columns))
            self.hold("ub", "results", 1, share * self.launch.out_bits)
        self.work.drained_bits += results.size * self.launch.out_bits
        for product, values in zip(products, results, strict=True):
            self.launch.write(product, rows, columns, values)

    def _widen(self, operand: Operand, region: Region, continued: bool) -> Array:
        """The Vector cores each convert some columns. Without a path from UB to L1, the Cube reads those from L2."""
        _, columns, k = region
        share, depth = self._vector_share(len(columns)), padded(len(k), self.launch.k_step)
        self.hold("ub", "narrow", PING_PONG, share * depth * operand.data.bits + _scale_bits(operand, share, k))
        self.hold("ub", "wide", PING_PONG, self._cube_bits(share, len(k)))
        block = self._read_scaled(operand, region, continued)
        if not self.chip.ub_to_l1_rate:
            self.work.read_bits += block.size * self.launch.cube.bits
        return block

    def _read_scaled(self, operand: Operand, region: Region, continued: bool) -> Array:
        block = self._read(operand.data, region)
        if operand.scales is None:
            return block
        batches, extent, k = region
        groups = _groups(operand, k)
        self._read(operand.scales, (batches, extent, groups[1:] if continued and k.start % operand.group else groups))
        return block * operand.scales.at((batches, extent, groups))[..., np.array(k) // operand.group - groups.start]

    def _read(self, tensor: Tensor, region: Region) -> Array:
        block = tensor.at(region)
        self.work.read_bits += block.size * tensor.bits
        if tensor is not self.launch.bias:  # a few lines, which are taken to hit
            self.launch.l2.read(tensor, region)
        return block

    def _cube_bits(self, rows: int, depth: int) -> int:
        return rows * padded(depth, self.launch.k_step) * self.launch.cube.bits

    def _vector_share(self, side: int) -> int:
        """The most that one Vector core gets of a block's rows or columns."""
        return len(range(0, padded(side), self.chip.vectors_per_core))


def _groups(operand: Operand, k: range) -> range:
    return range(k[0] // operand.group, k[-1] // operand.group + 1)


def _scale_bits(operand: Operand, rows: int, k: range) -> int:
    return rows * len(_groups(operand, k)) * operand.scales.bits if operand.scales else 0
