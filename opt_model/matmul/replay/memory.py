"""Global memory: tensors at their real addresses, behind an L2 that drops its least recently used line."""

from collections import OrderedDict

import numpy as np
from numpy.typing import NDArray

from opt_model.hardware import Chip
from opt_model.matmul.replay.inputs import Array

Region = tuple[range, range, range]  # batches; rows of A or columns of B; K


def cut(whole: range, size: int) -> list[range]:
    return [whole[start : start + size] for start in range(0, len(whole), size)]


def padded(size: int, multiple: int = 16) -> int:
    return size + -size % multiple


def index(*region: range) -> tuple[slice, ...]:
    return tuple(slice(axis.start, axis.stop) for axis in region)


class Tensor:
    """An array that is indexed as [batch, extent, K], and stored row by row or in NZ fractals."""

    def __init__(self, values: Array, bits: int, k_contiguous: bool = True, nz: bool = False) -> None:
        self.bits, self.k_contiguous, self.nz = bits, k_contiguous, nz
        batches, outer, inner = (values if k_contiguous else values.swapaxes(1, 2)).shape
        # NZ cuts the rows into strips of 32 bytes, and stores one whole strip after another.
        strip = 256 // bits if nz else inner
        strips = np.arange(values.size).reshape(batches, inner // strip, outer, strip)
        positions = strips.swapaxes(1, 2).reshape(batches, outer, inner)
        self.addresses = positions if k_contiguous else positions.swapaxes(1, 2)
        self.cells = np.empty(values.size)
        self.cells[self.addresses] = values

    @property
    def size_bits(self) -> int:
        return self.cells.size * self.bits

    def at(self, region: Region) -> Array:
        return self.cells[self.addresses[index(*region)]]

    def folded(self) -> tuple["Tensor", int]:
        """The batches side by side as one matrix in the same format, and the bits that must move to make it."""
        addresses = self.addresses.reshape(1, -1, self.addresses.shape[2])
        matrix = Tensor(self.cells[addresses], self.bits, self.k_contiguous, self.nz)
        return matrix, 0 if np.array_equal(matrix.addresses, addresses) else self.size_bits


class L2:
    """Only the share that the chip keeps for inputs is simulated; results are taken to fill the rest."""

    def __init__(self, chip: Chip) -> None:
        self.missed_bits = 0
        self._line_bits = 8 * chip.line_bytes
        self._room = int(chip.l2_bytes * chip.l2_usable) // chip.line_bytes
        self._lines: OrderedDict[tuple[Tensor, int], None] = OrderedDict()

    def warm(self, tensor: Tensor) -> None:
        """As if an earlier kernel had just gone through the tensor from start to end."""
        self._touch(tensor, np.arange(tensor.cells.size))

    def read(self, tensor: Tensor, region: Region) -> None:
        self.missed_bits += self._touch(tensor, tensor.addresses[index(*region)])

    def _touch(self, tensor: Tensor, addresses: NDArray[np.int64]) -> int:
        missed_bits = 0
        for line in np.unique(addresses * tensor.bits // self._line_bits).tolist():
            if (tensor, line) in self._lines:
                self._lines.move_to_end((tensor, line))
                continue
            missed_bits += min(self._line_bits, tensor.size_bits - line * self._line_bits)
            self._lines[tensor, line] = None
            if len(self._lines) > self._room:
                self._lines.popitem(last=False)
        return missed_bits
