"""How a matmul is run. docs/matmul-model.md describes each field and the loop nest that they define."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class MatmulPlan:
    """Sizes are in elements."""

    branch: Literal["asw", "iter_batch", "merge_batch", "stream_k"]
    fold: Literal["none", "m", "n"]  # the axis that absorbs a broadcast batch
    base_m: int  # the tile of one Cube instruction
    base_n: int
    base_k: int
    l1_k: int  # K of one load into L1
    split_k: int  # cores that share the K of each tile in the last wave
    tail: Literal["none", "split", "retile"]
    tail_m: int  # the tile of the last wave
    tail_n: int
    cores_used: int
    resident: Literal["none", "a", "b"]  # the operand that each core loads once, whole, and keeps in L1
    l1_buffers: int
    l0_buffers: int  # of L0A, and of L0B
    l0c_buffers: int
    output: Literal["direct", "ub"]  # straight from Fixpipe, or through the Vector cores' UB
    band: int  # rows of tiles that are visited together, column by column: the swizzle and the L2 block
    batch_l1: int  # batches in one load into L1
    batch_l0: int  # batches in L0 at once
