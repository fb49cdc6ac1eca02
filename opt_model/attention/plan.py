"""How an attention call is run. docs/attention.md describes each field and the loop nest that they define."""

from dataclasses import dataclass
from typing import Literal

MAX_BLOCK = 512


@dataclass(frozen=True, kw_only=True)
class AttentionPlan:
    """Sizes are in rows. The fields from `merge_heads` on are the layout's pipeline."""

    buffer_layout: str
    block_m: int  # query rows of one Cube core
    block_n: int  # keys in one step
    split_kv: int  # parts into which each row block's keys are cut; 1 for no split
    cores_used: int
    page_size: int  # keys in a page of the cache; 0 if it is not paged
    merge_heads: Literal["no", "yes"]  # the query heads of a KV head are rows of the same blocks
    keep_k: Literal["no", "yes"]  # K stays in L1 to serve as V
    share_results: Literal["no", "yes"]  # the scores and P.V take turns in one ring of UB slots
    v_split: int  # column pieces in which P.V reaches UB
    score_buffers: int  # UB
    pv_buffers: int
    staging_buffers: int  # P on its way out of UB
    q_buffers: int  # L1
    kv_buffers: int
    p_buffers: int
    l0c_buffers: int
    bypass_l2: Literal["no", "yes"]  # K and V are not kept in L2, so every load comes from HBM
