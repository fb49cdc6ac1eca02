"""The FlashAttention note's choice of blocks, as published. It was derived for a head dim of 256 only."""

from opt_model.attention.problem import Attention
from opt_model.baselines.proposal import Proposal
from opt_model.hardware import Chip

NOTE_SWITCH_ROWS = 128  # in its conclusion
HOST_SWITCH_ROWS = 64  # in the host code that it quotes


def choose(rows: int, shared_buffers: bool = True, switch_rows: int = NOTE_SWITCH_ROWS) -> tuple[int, int]:
    """The block for `rows` of Q, which is the GQA group size times the longest query."""
    return (128, 128) if shared_buffers and rows >= switch_rows else (64, 256)


def propose(problem: Attention, chip: Chip) -> Proposal:
    """The note's block, under the note's shared buffers unless the problem names its separate ones."""
    call = problem.call()
    layout = "published-separate" if problem.buffer_layout == "published-separate" else "published-shared"
    block_m, block_n = choose(call.group * call.most_queries, layout == "published-shared")
    note = "" if call.head_dim == call.v_dim == 256 else "the note derives this block for a head dim of 256"
    return Proposal({"block_m": block_m, "block_n": block_n}, note, layout)
