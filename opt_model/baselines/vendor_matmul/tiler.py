"""The vendor's choice of strategy: the first that applies wins, and costs are never compared."""

from opt_model.baselines.vendor_matmul.batches import iter_batch, merge_batch, vector_multiply
from opt_model.baselines.vendor_matmul.shape import Shape, Tiling
from opt_model.baselines.vendor_matmul.tiles import batched_resident, batched_window, plain_window, stream_k
from opt_model.dtypes import DTYPES
from opt_model.hardware import Chip
from opt_model.matmul.problem import Matmul


def shape_of(problem: Matmul, chip: Chip) -> Shape:
    """The call that reaches the tiler. The layer above it folds A's batch into M where A's rows allow."""
    folded = problem.batch_b == 1 and not problem.trans_a
    size = DTYPES[problem.dtype].bits // 8
    return Shape(
        chip=chip,
        m=problem.m * problem.batch_a if folded else problem.m,
        n=problem.n,
        k=problem.k,
        size=size,
        strict_fp32=problem.dtype == "fp32",
        batched=problem.batch > 1 and not folded,
        batch_a=1 if folded else problem.batch_a,
        batch_b=problem.batch_b,
        trans_a=problem.trans_a,
        trans_b=problem.trans_b,
        nz=problem.b_format == "nz",
        bias_size=size * problem.bias,
        out_size=DTYPES[problem.out_dtype].bits // 8,
    )


def tile(s: Shape) -> Tiling:
    if not s.batched:
        return stream_k(s) or plain_window(s)
    return (
        vector_multiply(s) or stream_k(s) or merge_batch(s) or iter_batch(s) or batched_resident(s) or batched_window(s)
    )
