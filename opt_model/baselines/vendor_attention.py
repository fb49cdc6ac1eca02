"""The block that the vendor's Ascend 950 attention kernels take: a table, and no cost model."""

from opt_model.attention.problem import Attention
from opt_model.baselines.proposal import Proposal
from opt_model.hardware import Chip

_DIMS = ((64, 64), (72, 72), (128, 128), (192, 128), (256, 256))
_MLA_DIMS = (576, 512)


def propose(problem: Attention, chip: Chip) -> Proposal:
    """The split of KV is left to our solver, which can only flatter the vendor's plan."""
    call = problem.call()
    dims = call.head_dim, call.v_dim
    if chip.family != "950":
        return Proposal(None, f"the vendor's rule describes the 950 only, not {chip.name}")
    if call.dtype.bits != 16 or call.widened:
        return Proposal(None, "the vendor's rule covers fp16 and bf16 only; its quantised kernels are not modelled")
    if dims == _MLA_DIMS and call.shared_kv:
        return _block("mla", 96, 112)
    if dims not in _DIMS:
        return Proposal(None, f"the vendor's kernel has head dims 64, 72, 128, 192/128 and 256, but not {call.dims}")
    queries, keys = call.most_queries, max(span.keys for span in call.spans)
    if call.v_dim >= 256:
        return _block("nd", 64, 256) if call.group * queries < 64 else _block("nd", 128, 128)
    if queries >= 256 and not call.windowed:
        return _block("dnu", 128, 256)
    if queries <= 64 and keys > 128 and call.left > 128:
        return _block("nd", 64, 256)
    return _block("nd" if call.masked else "dn", 128, 128)


def _block(template: str, m: int, n: int) -> Proposal:
    return Proposal({"block_m": m, "block_n": n}, f"the {template.upper()} template", f"vendor-{template}")
