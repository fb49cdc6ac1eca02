"""The batch matmul note's choice, as pins on our plan."""

from fractions import Fraction

from opt_model.baselines.proposal import Proposal
from opt_model.baselines.published_bmm import Candidate, Job, Limits, decide
from opt_model.dtypes import DTYPES
from opt_model.hardware import Chip
from opt_model.matmul.problem import Matmul


def choose(problem: Matmul, chip: Chip) -> Candidate | None:
    """What the note's `decide` returns for a problem."""
    sizes = (Fraction(DTYPES[dtype].bits, 8) for dtype in (problem.dtype, problem.out_dtype))
    job = Job(problem.batch, problem.m, problem.n, problem.k, next(sizes), next(sizes), Limits.of(chip))
    return decide(job, "a" if problem.batch_a == 1 else "b" if problem.batch_b == 1 else "")


def propose(problem: Matmul, chip: Chip) -> Proposal:
    chosen = choose(problem, chip)
    if chosen is None:
        return Proposal(None, "none of the note's generators gives a candidate")
    pins = _pins(chosen, problem.gemm().k_step)
    if chosen.dropped:
        left_out = " and ".join(f"{count} of the {axis}" for axis, count in chosen.dropped.items())
        return Proposal(
            pins, f"the note's {chosen.branch} rounds its split down, and leaves out {left_out}", illegal=True
        )
    note = f"the note's {chosen.branch}; its own estimate is {chosen.total_seconds * 1e6:.4g} us"
    if chosen.grid.k > 1 and "split_k" not in pins:
        note += f"; it splits every tile's K {chosen.grid.k} ways, and our model only the last wave's"
    return Proposal(pins, note)


def _pins(chosen: Candidate, k_step: int) -> dict[str, int | str]:
    """What the note decides. It names no buffer counts, and lets L1 take a deeper chunk, so those stay open."""
    job, (base_m, base_n, base_k) = chosen.job, chosen.tile
    if base_k >= (whole_k := job.k // chosen.grid.k):  # the hardware pads a tile that takes all of K
        base_k = whole_k + -whole_k % k_step
    pins: dict[str, int | str] = {"fold": chosen.fold, "base_k": base_k}
    if chosen.branch == "MergeBatch":
        cores = min(chosen.grid.cores, job.batch)
        return pins | {"branch": "merge_batch", "batch_l0": chosen.batch_l0, "cores_used": cores}
    pins |= {"base_m": base_m, "base_n": base_n, "tail": "none"}
    tiles = job.batch * -(-job.m // base_m) * -(-job.n // base_n)
    if chosen.grid.k > 1:
        is_one_wave = tiles * chosen.grid.k <= job.limits.cores
        return pins | {"branch": "stream_k", "split_k": chosen.grid.k} if is_one_wave else pins
    # The note's IterBatch and ASW both loop over tiles. Of our asw and iter_batch, the faster may run them.
    return pins | {"split_k": 1, "cores_used": min(chosen.grid.cores, tiles)}
