"""The vendor's tiling in the fields of our plan."""

from opt_model.baselines.proposal import Proposal
from opt_model.baselines.vendor_matmul.shape import Shape, Tiling, ceil, up
from opt_model.baselines.vendor_matmul.tiler import shape_of, tile
from opt_model.hardware import Chip
from opt_model.matmul.problem import Matmul
from opt_model.problem import Problem

_DTYPES = ("fp16", "bf16", "fp32", "hf32")
_BAND = 4
_RESIDENT = {"a_full_load": "a", "b_full_load": "b"}

Fields = dict[str, int | str]


def propose(problem: Problem, chip: Chip) -> Proposal:
    if chip.family != "950":
        return Proposal(None, f"the vendor baseline describes the 950 only, and this chip is {chip.name}")
    if not isinstance(problem, Matmul) or problem.dtype not in _DTYPES or problem.b_dtype != problem.dtype:
        return Proposal(
            None, "the vendor runs quantised and grouped matmuls with other tilers, which are not described"
        )
    shape = shape_of(problem, chip)
    try:
        tiling = tile(shape)
    except (ZeroDivisionError, ValueError):  # its rules take for granted that its smallest tile fits
        return Proposal(None, "the vendor's rules give no tile for buffers as small as these")
    if tiling.strategy == "to_mul":
        return Proposal(None, "the vendor multiplies this on the Vector cores, with no Cube plan")

    gemm = problem.gemm()
    base_k, l1_k = (min(up(k, gemm.k_step), gemm.padded[2]) for k in (tiling.base_k, tiling.l1_k))
    pins: Fields = {
        "fold": "m" if problem.batch > 1 and not shape.batched else "none",
        "base_k": base_k,
        "l1_k": l1_k,
        "l1_buffers": tiling.l1_buffers,
        "l0_buffers": 2,
        "l0c_buffers": tiling.l0c_buffers,
    }
    if tiling.strategy == "merge_batch":
        pins |= {"branch": "merge_batch", "batch_l0": tiling.batch_l0, "cores_used": tiling.cores}
        return Proposal(pins, tiling.strategy)

    # The kernel reserves and multiplies no more of a tile than the matrix has.
    m, n = min(tiling.base_m, up(shape.m)), min(tiling.base_n, up(shape.n))
    pins |= {"base_m": m, "base_n": n}
    if tiling.strategy.startswith("iter_batch"):
        pins |= {"branch": "iter_batch", "batch_l1": tiling.batch_l1, "batch_l0": tiling.batch_l0}
        pins |= {"cores_used": tiling.cores, "l0_buffers": 2 if max(m, n) * base_k <= shape.half_l0 else 1}
    elif tiling.strategy == "streamk" and tiling.core_k < shape.k:
        pins |= {"branch": "stream_k", "split_k": ceil(shape.k, tiling.core_k), "band": _BAND}
    else:
        pins |= _window(shape, tiling, m, n)
    return Proposal(pins, tiling.strategy)


def _window(shape: Shape, tiling: Tiling, m: int, n: int) -> Fields:
    tiles = shape.batch * ceil(shape.m, m) * ceil(shape.n, n)
    pins: Fields = {
        "branch": "asw",
        "resident": _RESIDENT.get(tiling.strategy, "none"),
        "cores_used": min(tiling.cores, tiles),
        "output": "ub" if tiling.through_ub else "direct",
        "band": _BAND,
    }
    along_m, along_n = tiling.tail_pieces
    piece = up(ceil(m, along_m)), up(ceil(n, along_n))
    if piece == (m, n):
        return pins | {"tail": "none"}
    if 0 < tiles % shape.chip.cores * along_m * along_n <= shape.chip.cores:
        return pins | {"tail_m": piece[0], "tail_n": piece[1]}
    # Beside a resident operand the vendor deals whole strips, where we deal tiles. It gets the best tail of ours.
    return pins
