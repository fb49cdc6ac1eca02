import json
import random
from itertools import product

import pytest

from opt_model import InputError, fit, load_chip, verify
from opt_model.layouts.layout import layout_from_table


def up(value, multiple):
    return -(-value // multiple) * multiple


def rms_norm_bytes(rows, dim):
    narrow, wide = up(2 * dim, 32), up(4 * dim, 32)
    return rows * (4 * narrow + wide + max(wide, 2 * narrow) + 32) + wide


@pytest.mark.parametrize("chip", ["950PR", "910B"])
@pytest.mark.parametrize("dim", [8, 64, 100, 128, 512, 1000, 4096, 7168, 12288, 16384])
def test_rms_norm_equals_brute_force(chip, dim):
    room = load_chip(chip).ub_bytes
    wanted = [rows for rows in range(1, 256) if rms_norm_bytes(rows, dim) <= room]
    answer = fit("rms-norm", chip, params={"dim": dim}).to_dict()
    assert answer["region"]["feasible"] == [[rows] for rows in wanted]
    assert answer["quantity"] == max(wanted, default=None)
    if len(wanted) < 255:
        (broken,) = answer["next"]["rows"]["conflict"] if wanted else answer["conflict"]
        assert broken["over_bits"] == 8 * broken["over_bytes"] == 8 * (rms_norm_bytes(len(wanted) + 1, dim) - room)


@pytest.mark.parametrize("chip", ["950PR", "910B"])
@pytest.mark.parametrize("dim", [16, 48, 64, 80, 128, 160, 256, 320, 512, 2048])
def test_linear_attention_equals_brute_force(chip, dim):
    soc, k = load_chip(chip), 1 << (dim - 1).bit_length()
    wanted = [
        (t, v)
        for t, v in product([16, 32, 64, 128, 256, 512], [2**i for i in range(4, 12) if 2**i <= k])
        if 4 * (k * v + t * k + t * v + max(t, k) * v + t) <= soc.ub_bytes
        and 4 * t * (k + v) <= soc.l1_bytes
        and 4 * k * v <= soc.l0c_bytes
    ]
    fitted = fit("linear-attention", chip, params={"dim": dim})
    assert fitted.region.feasible == wanted
    assert fitted.quantity == max((t * v for t, v in wanted), default=None)


def three_variables(size, maximise="x * y * z", most=12):
    variables = {
        "x": {"min": 0, "max": most},
        "y": {"max": 4 * most, "step": 4},
        "z": {"min": 2, "max": most, "step": 3},
    }
    buffer = {"name": "all", "memory": "ub", "size": size}
    return layout_from_table({"variables": variables, "maximise": maximise, "aligned": False, "buffer": [buffer]}, "t")


@pytest.mark.parametrize("seed", range(12))
def test_formulas_that_are_not_monotone_equal_brute_force(seed):
    rng = random.Random(seed)
    a, b, room = rng.randint(2, 9), rng.randint(2, 9), rng.randint(40, 400)
    layout = three_variables(
        f"x * y % {a} * 20 + up(x + z, {b}) * y + (90 if x == z else 0)", f"x * y - {b} * (z - 6) ** 2"
    )
    legal = [
        x * y - b * (z - 6) ** 2
        for x, y, z in product(range(13), range(4, 49, 4), range(3, 13, 3))
        if x * y % a * 20 + up(x + z, b) * y + 90 * (x == z) <= room
    ]
    fitted = fit(layout, load_chip().with_parameters({"ub_bytes": room}), top=3)
    assert [-each.cycles for each in fitted.result.top] == sorted(legal, reverse=True)[:3]


def test_long_ranges_are_solved_whole_and_mapped_in_part():
    layout = {"variables": {"n": {"max": 2**31 - 1}}, "buffer": [{"name": "a", "memory": "ub", "size": "6 * n"}]}
    answer = fit(layout_from_table(layout, "t")).to_dict()
    assert answer["values"] == {"n": 253952 // 6} and answer["status"] == "optimal"
    assert not answer["region"]["whole"] and answer["region"]["feasible"][-1] == [253952 // 6]


def test_a_size_that_can_be_negative_is_never_room_gained():
    fitted = fit(three_variables("100 - 10 * x", "x"))
    assert fitted.values["x"] == 10 and fitted.next_steps["x"][1][0].name == "negative_size"


def test_the_advised_change_admits_the_values_and_is_the_mildest():
    def layout(slots):
        buffers = [{"name": name, "memory": "ub", "count": count, "size": "1024 * n"} for name, count in slots.items()]
        return layout_from_table({"variables": {"n": {"max": 200}}, "buffer": buffers}, "t")

    advice = fit(layout({"a": 2, "b": 4}), fix={"n": 48}).advice
    assert advice.nearest == ({"n": 41},)
    assert advice.changes == ("give 'b' 3 slots in place of 4 (frees 49,152 B of UB)",)
    assert fit(layout({"a": 2, "b": 3}), fix={"n": 48}).quantity == 48
    assert len(fit(layout({"a": 2, "b": 4}), fix={"n": 100}).advice.changes) == 2
    assert fit(layout({"a": 2, "b": 4}), fix={"n": 200}).advice.changes == ()


@pytest.mark.parametrize("dim", [128, 2**20])
def test_the_certificate_holds_the_layout_and_fails_if_it_changes(tmp_path, dim):
    path = tmp_path / "proof.json"
    fit("rms-norm", params={"dim": dim}).result.save_certificate(path)
    assert verify(path)
    assert ("no values give rows above" if dim == 128 else "no plan is legal") in verify(path).message
    certificate = json.loads(path.read_text())
    certificate["problem"]["layout"]["buffer"][0]["count"] = 1
    path.write_text(json.dumps(certificate))
    assert not verify(path)


@pytest.mark.parametrize(
    ("layout", "given", "cause"),
    [
        ("rms-norm", {"params": {"dimm": 3}}, "did you mean 'dim'"),
        ("rms-norm", {"params": {"dim": 1.5}}, "dim must be a whole number"),
        ("rms-norm", {"fix": {"row": 3}}, "did you mean 'rows'"),
        ("rmsnorm", {}, "did you mean 'rms-norm'"),
        (three_variables("x", most=2), {}, r"\[variables\] z: no multiple of 3"),
        (three_variables("x", "w"), {}, "maximise: unknown name 'w'"),
    ],
)
def test_bad_input(layout, given, cause):
    with pytest.raises(InputError, match=cause):
        fit(layout, **given)
