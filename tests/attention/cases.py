"""Seeded small attention problems."""

from opt_model import Attention

MASKS = ("none", "causal", "window")


def small_problem(rng, mask, longest=150, **given):
    def length():
        return rng.choice([1, rng.randint(1, 20), rng.randint(1, longest)])

    count = rng.choice([1, 1, 3])
    kv_heads, head_dim = rng.randint(1, 2), rng.choice([8, 24, 64, 72])
    shared_kv = rng.random() < 0.25
    fields = {
        "head_dim": head_dim,
        "v_dim": rng.choice([head_dim, 8]),
        "kv_heads": kv_heads,
        "heads": kv_heads * rng.choice([1, 2, 3, 5]),
        "batch": rng.randint(1, 2) if count == 1 else count,
        "seq_q": [length() for _ in range(count)],
        "seq_kv": [rng.randint(17, longest)] + [rng.choice([0, length()]) for _ in range(count - 1)],
        "causal": mask == "causal" or (mask == "window" and rng.random() < 0.3),
        "window": (rng.choice([-1, 0, rng.randint(1, 70)]), rng.choice([0, rng.randint(1, 40)]))
        if mask == "window"
        else None,
        "shared_kv": shared_kv,
    }
    return Attention(**fields | given)
