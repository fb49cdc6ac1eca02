"""FlashAttention: the problem, the work that its blocks give, what that costs, and the blocks that fit."""
