import random
from dataclasses import replace

import pytest

from opt_model import Grouped, Matmul, load_chip, solve
from opt_model.baselines.vendor_matmul import propose
from opt_model.baselines.vendor_matmul.tiler import shape_of, tile

CHIP = load_chip("950PR")


def batched(batch, m, n, k, **storage):
    return Matmul(m, n, k, batch_a=batch, batch_b=batch, **storage)


# One expected result for each strategy, from the vendor's tiling tests (hicann/ops-nn at e5c3fa9).
EXPECTED = [
    (Matmul(48, 3306, 953, trans_b=True), "asw", (48, 112, 128, 512), {"cores": 30}),
    (Matmul(560, 20, 300, dtype="fp32", trans_a=True), "asw", (48, 16, 160, 640), {"cores": 24}),
    (Matmul(1024, 2303, 8192, dtype="fp32"), "asw", (256, 256, 32, 128), {"tail_pieces": (4, 2)}),
    (Matmul(1024, 4090, 128, trans_b=True), "asw", (256, 256, 64, 128), {"through_ub": True}),
    (Matmul(523, 246, 10866), "streamk", (176, 256, 64, 256), {"core_k": 1087}),
    (Matmul(1024, 2304, 8192), "streamk", (256, 256, 64, 256), {"core_k": 1024}),
    (Matmul(4, 32000, 8192, trans_b=True), "a_full_load", (16, 336, 32, 128), {"l1_buffers": 2}),
    (Matmul(1, 135021, 9398, bias=True), "a_full_load", (16, 384, 32, 64), {"l1_buffers": 4}),
    (Matmul(64, 16, 3680, batch_a=47, dtype="hf32", trans_a=True), "b_full_load", (128, 256, 32, 96), {}),
    (batched(16, 196, 196, 128, trans_b=True), "asw", (208, 112, 64, 128), {"l1_buffers": 4}),
    (batched(1200, 32, 32, 32, dtype="hf32"), "iter_batch", (32, 32, 32, 32), {"batch_l1": 32, "batch_l0": 8}),
    (batched(512, 150, 32, 150), "iter_batch", (96, 32, 160, 160), {"batch_l1": 4, "batch_l0": 1}),
    (batched(2400, 1, 4, 976, dtype="hf32", trans_b=True), "merge_batch", (16, 128, 64, 256), {"batch_l0": 8}),
]


@pytest.mark.parametrize(("problem", "strategy", "sides", "rest"), EXPECTED)
def test_the_tiler_gives_what_the_vendors_tests_expect(problem, strategy, sides, rest):
    tiling = tile(shape_of(problem, CHIP))
    assert (tiling.strategy, tiling.base_m, tiling.base_n, tiling.base_k, tiling.l1_k) == (strategy, *sides)
    assert tiling == replace(tiling, **rest)


def test_the_pins_carry_the_tail_the_split_and_the_fold():
    tail = solve(problem := Matmul(1024, 2303, 8192, dtype="fp32"), CHIP, fix=propose(problem, CHIP).pins).plan
    assert (tail.tail, tail.tail_m, tail.tail_n) == ("split", 64, 128)
    assert propose(Matmul(64, 64, 65536), CHIP).pins["split_k"] == 32
    assert propose(Matmul(64, 64, 64, batch_a=8), CHIP).pins["fold"] == "m"
    assert propose(Matmul(64, 64, 64, batch_b=8), CHIP).pins["fold"] == "none"


def random_problem(rng):
    batch = rng.choice((1, 1, 3, 40, 600))
    batch_a, batch_b = rng.choice(((batch, batch), (batch, batch), (1, batch), (batch, 1)))
    m, n, k = (int(2 ** rng.uniform(0, 15 if batch < 40 else 9)) for _ in "mnk")
    flags = {name: rng.random() < 0.3 for name in ("trans_a", "trans_b", "bias")}
    return Matmul(m, n, k, batch_a=batch_a, batch_b=batch_b, dtype=rng.choice(("bf16", "fp32", "hf32")), **flags)


def test_our_model_expresses_every_cube_plan_and_never_loses_to_one():
    rng, strategies = random.Random(0), set()
    for case in range(600):
        problem, chip = random_problem(rng), load_chip("950PR", cores=rng.choice((4, 28, 32)))
        proposal = propose(problem, chip)
        if proposal.pins is None:
            assert "Vector cores" in proposal.note
            continue
        strategies.add(proposal.note)
        theirs = solve(problem, chip, fix=proposal.pins)
        assert theirs.plan, (problem, chip.cores, proposal, theirs.conflict)
        if case % 20 == 0:
            assert solve(problem, chip).cycles <= theirs.cycles
    assert len(strategies) == 7


@pytest.mark.parametrize(
    ("problem", "chip", "words"),
    [
        (Matmul(64, 64, 64), load_chip("910B"), "950 only"),
        (Matmul(64, 64, 64, dtype="int8"), CHIP, "other tilers"),
        (Matmul(64, 64, 64, b_dtype="int4"), CHIP, "other tilers"),
        (Grouped(64, 64, [1, 2]), CHIP, "other tilers"),
        (batched(2400, 4, 976, 1, dtype="fp32"), CHIP, "Vector cores"),
    ],
)
def test_where_there_is_no_plan_it_says_why(problem, chip, words):
    proposal = propose(problem, chip)
    assert proposal.pins is None
    assert words in proposal.note


def test_a_shrunken_chip_gets_a_plan_or_a_reason():
    rng = random.Random(1)
    for _ in range(300):
        sizes = {name: 2 ** rng.randint(5, 17) for name in ("l0a_bytes", "l0c_bytes", "l1_bytes", "bias_table_bytes")}
        proposal = propose(problem := random_problem(rng), CHIP.with_parameters(sizes))
        assert problem.checked_pins(proposal.pins) if proposal.pins else proposal.note
