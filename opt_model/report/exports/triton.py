"""`triton`: plans as `triton.Config` entries, a shortlist for Triton-Ascend's autotuner."""

from collections.abc import Sequence

from opt_model.report.exports.cpp import comment
from opt_model.report.exports.remarks import other_fields
from opt_model.result import Result

_MATMUL_BLOCKS = {"BLOCK_M": "base_m", "BLOCK_N": "base_n", "BLOCK_K": "l1_k"}
_ATTENTION_BLOCKS = {"BLOCK_M": "block_m", "BLOCK_N": "block_n"}


def shortlist(name: str, results: Sequence[Result]) -> list[str]:
    """A Python list called `name`, in which each configuration stands once."""
    is_matmul = results[0].problem.operator != "attention"
    blocks = _MATMUL_BLOCKS if is_matmul else _ATTENTION_BLOCKS
    entries: dict[str, str] = {}
    for result in results:
        settings = [f'"{block}": {getattr(result.plan, field)}' for block, field in blocks.items()]
        settings += [f'"multibuffer": {result.plan.l1_buffers > 1}'] if is_matmul else []
        remark = comment(f"{result.latency_us:.2f} us with {other_fields(result, blocks.values())}", "#")
        entries.setdefault(f"triton.Config({{{', '.join(settings)}}}),", remark)
    remarks = ["# A Config has no place for the fields in the comments, which each time depends on."]
    if is_matmul and results[0].target != "triton":
        remarks.append("# `--target triton` ranks by what a plain kernel does, with blocks that are powers of two.")
    return [*remarks, f"{name} = [", *(f"    {line}" for entry in entries.items() for line in entry[::-1]), "]"]
