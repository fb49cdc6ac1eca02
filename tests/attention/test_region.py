from itertools import product

import numpy as np
import pytest

from opt_model import Attention, load_chip, solve
from opt_model.algebra import evaluate
from opt_model.attention.problem import LAYOUTS

CHIP = load_chip("950PR")
GRID = list(product(range(16, 513, 16), repeat=2))
DIMS = [(d, d) for d in (40, 64, 72, 80, 128, 160, 256, 320)] + [(192, 128), (576, 512)]
L1, UB = 524288, 253952


def up(value, multiple):
    return -(-value // multiple) * multiple


def note(shared):
    def fits(m, n, d, v):
        results = 4 * m * max(n, v) if shared else 4 * m * (n + v)
        ub = results + 3 * m * n + 2 * m * v + 54 * m + 512
        return m * n <= 16384 and m * v <= 32768 and 4 * m * d + 6 * m * n + 4 * n * d <= L1 and ub <= UB

    return fits


def vendor(template):
    def fits(m, n, d, v):
        d, v = up(d, 64), up(v, 64)
        wide = n == 256 and d > 128 and template != "dn"
        slot = 65536 if not wide else 131072 if template == "nd" else 2 * n * d
        if m > 128 or 2 * n * d > slot or 6 * m * n + 4 * m * d + slot * (2 if wide else 4) > L1:
            return False
        if template == "dnu":
            ub = 4 * m * n + 2 * m * v * (1 + (d == 64)) + 8704 * up(n, 32) // 32 + 9 * up(2 * m, 256) + 32 * m
            return ub <= UB and (d == 64 or v <= n)
        ub = 2 * (4 if d <= 128 else 2) * m * max(n, v) + 2 * m * v + 2 * m * n + 4 * n
        return m * n <= 16384 and (ub + 23296 <= UB and (n <= 128 or n == 256) if template == "nd" else ub + 6400 <= UB)

    return fits


def mla(m, n, d, v):
    return d == 576 and m <= 96 and n <= 128 and 1152 * m + 3648 * n <= L1


BY_HAND = {"published-separate": note(False), "published-shared": note(True), "vendor-mla": mla}
BY_HAND |= {f"vendor-{name}": vendor(name) for name in ("nd", "dn", "dnu")}


def problem_at(d, v, layout, **more):
    return Attention(d, v_dim=v, shared_kv=d == 576, buffer_layout=layout, **more)


@pytest.mark.parametrize("layout", BY_HAND)
def test_regions_equal_the_inequalities_written_by_hand(layout):
    assert set(BY_HAND) == set(LAYOUTS) - {"auto"}
    for d, v in DIMS:
        wanted = [block for block in GRID if BY_HAND[layout](*block, d, v)]
        assert problem_at(d, v, layout).region(CHIP).feasible == wanted


@pytest.mark.parametrize(("chip", "dtype"), [("950PR", "bf16"), ("950PR", "mxfp8"), ("910B", "fp16")])
def test_autos_region_holds_the_blocks_that_any_of_its_designs_admits(chip, dtype):
    for d, v in DIMS:
        problem = problem_at(d, v, "auto", dtype=dtype, heads=1)
        (model,) = problem.models(load_chip(chip), {"split_kv": 1})
        leaves = [variable.leaf for variable in model.variables]
        grids = np.ix_(*(np.arange(leaf.span[0], leaf.span[1] + 1) for leaf in leaves))
        point = {leaf.name: grid for leaf, grid in zip(leaves, grids, strict=True)}
        legal = True
        for flag in sorted(evaluate([each.holds for each in model.constraints], point), key=np.size):
            legal = legal & (flag == 1)
        admitted = legal.reshape(32 * 32, -1).any(axis=1)
        assert problem.region(load_chip(chip)).feasible == [
            block for block, fits in zip(GRID, admitted, strict=True) if fits
        ]


@pytest.mark.parametrize(
    ("layout", "n", "l1", "ub", "l0c"),
    [
        ("published-separate", 128, 219, 101, 128),
        ("published-shared", 128, 219, 128, 128),
        ("published-separate", 256, 102, 74, 64),
        ("published-shared", 256, 102, 107, 64),
    ],
)
def test_the_notes_limits_on_m(layout, n, l1, ub, l0c):
    limits = Attention(256, buffer_layout=layout).region(CHIP).to_dict()["limits"]["block_m"]
    (edge,) = (each for each in limits if each["block_n"] == n)
    assert edge["largest_by_constraint"] == {"l1_capacity": l1, "ub_capacity": ub, "l0c_scores": l0c, "l0c_pv": 128}
    assert edge["largest"] == min(l1, ub, l0c) // 16 * 16
    assert ("ub_capacity" in edge["limited_by"]) == (ub < edge["largest"] + 16)


# Bytes that the vendor's kernels reserve (hicann/ops-transformer).
@pytest.mark.parametrize(
    ("layout", "d", "v", "m", "n", "l1", "ub"),
    [
        ("vendor-nd", 72, 72, 64, 256, 393216, 204544),
        ("vendor-nd", 192, 128, 64, 256, 409600, 139008),
        ("vendor-nd", 256, 256, 128, 128, 491520, 253184),
        ("vendor-dn", 64, 64, 128, 128, 393216, 187136),
        ("vendor-dnu", 64, 64, 128, 256, 491520, 239872),
        ("vendor-dnu", 192, 128, 128, 256, 491520, 239872),
        ("vendor-mla", 576, 512, 96, 112, 519168, 252416),
    ],
)
def test_shipped_blocks_take_the_vendors_bytes_and_auto_admits_them(layout, d, v, m, n, l1, ub):
    block = {"block_m": m, "block_n": n}
    theirs = solve(problem_at(d, v, layout), fix=block)
    assert (theirs.status, theirs.buffers["l1"].used, theirs.buffers["ub"].used) == ("optimal", l1, ub)
    assert solve(problem_at(d, v, "auto"), fix=block).cycles <= theirs.cycles


@pytest.mark.parametrize("layout", ["auto", "published-shared"])
def test_a_blocks_bound_is_the_slowest_pipeline_of_a_long_call_in_l2(layout):
    chip = CHIP.with_parameters({"l2_bytes": 1 << 36, "ring_jitter": 0, "row_block_cycles": 0})
    region = Attention(256, buffer_layout=layout).region(chip)
    bounds = dict(zip(region.feasible, region.to_dict()["bounds"], strict=True))
    for m, n in [(32, 256), (64, 128), (128, 32), (128, 64), (128, 128)]:
        call = Attention(256, heads=1, seq_q=m * 2**17, seq_kv=n * 2**12, buffer_layout=layout)
        assert solve(call, chip, fix={"block_m": m, "block_n": n}).bound == bounds[m, n]
    assert region.cube_bound == [block for block, bound in bounds.items() if bound == "cube"]


def test_a_head_dim_of_64_is_never_cube_bound():
    assert Attention(64).region(CHIP).cube_bound == []


def test_a_refusal_gives_the_bytes_the_nearest_blocks_and_the_change_that_the_note_made():
    problem = Attention(256, buffer_layout="published-separate")
    answer = solve(problem, fix={"block_m": 128, "block_n": 128}).to_dict()
    assert [(each["name"], each["over_bytes"]) for each in answer["conflict"]] == [("ub_capacity", 318720 - UB)]
    assert answer["nearest"][0] == {"block_m": 96, "block_n": 128}
    assert all(solve(problem, fix=block).plan for block in answer["nearest"])
    assert answer["layout_change"] == ["let 'scores' and 'P.V' share their slots (frees 65,536 B of UB)"]


def test_a_refusal_says_whose_limit_it_is():
    result = solve(Attention(128, buffer_layout="vendor-nd"), fix={"block_m": 96, "block_n": 160})
    (violation,) = result.conflict
    assert violation.name == "softmax_branch" and "implementation limit" in violation.message
    assert result.advice.changes == ("lift the implementation limit softmax_branch",)


@pytest.mark.parametrize("layout", ["auto", "vendor-nd"])
def test_no_change_is_offered_for_a_block_that_the_chip_cannot_hold(layout):
    answer = solve(Attention(512, buffer_layout=layout), fix={"block_m": 512, "block_n": 512}).to_dict()
    assert {"l1_capacity", "ub_capacity"} <= {each["name"] for each in answer["conflict"]}
    assert answer["layout_change"] is None and answer["nearest"]


def test_the_nearest_blocks_keep_the_pinned_design():
    pins = {"block_m": 128, "block_n": 128, "share_results": "no", "v_split": 1, "pv_buffers": 3}
    advice = solve(Attention(256), fix=pins).advice
    assert advice.nearest and advice.changes
    assert all(solve(Attention(256), fix=pins | dict(block)).plan for block in advice.nearest)


def test_advice_without_a_whole_block():
    assert solve(Attention(128), fix={"block_m": 100}).advice.lines()[1:] == ["  block_m=96", "  block_m=112"]
    assert solve(Attention(128, dtype="fp8", buffer_layout="vendor-nd")).advice.lines() == [
        "The auto layout admits it."
    ]
    assert solve(Attention(128, seq_q=16), fix={"block_m": 16, "split_kv": 9}).advice is None
