import copy
import json
import random
import tomllib

import pytest

from opt_model import Attention, InputError, fit, load_chip, solve
from opt_model.layouts.fit import EXAMPLES
from opt_model.layouts.layout import layout_from_table, layout_text, shipped, shipped_names

BUFFER = '[[buffer]]\nname = "tile"\nmemory = "ub"\nsize = "4 * M * N"\n'
LIMIT = '[[limit]]\nname = "rows"\nkind = "chip"\nholds = "M < 99"\n'


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", r"no \[\[buffer\]\]"),
        ("[[buffer", "not valid TOML"),
        ("format = 2\nlater = 1\n" + BUFFER, "format 2 is unknown"),
        (BUFFER.replace("[[buffer]]", "[buffer]"), r"written \[\[buffer\]\]"),
        (BUFFER.replace("buffer", "buffers"), "did you mean 'buffer'"),
        (BUFFER.replace("size", "sise"), "buffer 'tile': unknown key 'sise'; did you mean 'size'"),
        (BUFFER.replace('memory = "ub"', ""), "buffer 'tile': memory is missing"),
        (BUFFER.replace('name = "tile"', ""), "buffer 1: name is missing"),
        (BUFFER.replace('"ub"', '"l3"'), "buffer 'tile': unknown memory 'l3'"),
        (BUFFER.replace("* N", "* head_dimm"), "buffer 'tile': unknown name 'head_dimm'; did you mean 'head_dim'"),
        (BUFFER.replace("* N", "*"), "buffer 'tile': cannot read the formula"),
        (BUFFER.replace("* N", "* N.real"), "buffer 'tile': 'N.real' is not allowed"),
        (BUFFER.replace("* N", "/ (N - 16)"), "buffer 'tile': a divisor can be zero"),
        (BUFFER + "count = -1", "buffer 'tile': its count is negative"),
        (BUFFER + 'count = "M ** 6"', r"can pass 2\*\*62"),
        (BUFFER * 2, "two buffers are named 'tile'"),
        (BUFFER + 'group = "g"\n' + BUFFER.replace("tile", "b").replace("ub", "l1") + 'group = "g"', "is in ub"),
        (BUFFER + LIMIT.replace("chip", "mine"), "limit 'rows': unknown kind"),
        (BUFFER + LIMIT.replace('kind = "chip"', ""), "limit 'rows': kind is missing"),
        (BUFFER + LIMIT + "used = 1", "either holds, or both"),
        (BUFFER + LIMIT.replace("rows", "ub_capacity"), "two limits are named"),
        (BUFFER + '[define]\na = "b"\nb = "a"', r"\[define\] a: its definition goes round"),
        (BUFFER + "[define]\nM = 1", "M already has a meaning"),
        (BUFFER + '[define]\n"a b" = 1', "cannot be a name"),
        (BUFFER + "[share]\ng = 1", "no buffer is in that group"),
        (BUFFER + "[pipeline]\nq_bufers = 1", "did you mean 'q_buffers'"),
        (BUFFER + "[pipeline]\nq_buffers = 0", "q_buffers: it must stay between 1 and 64"),
        (BUFFER + "[variables]\nx = { max = 4 }", "tileproof fit"),
    ],
)
def test_an_error_names_the_file_the_entry_and_the_cause(tmp_path, text, cause):
    path = tmp_path / "mine.toml"
    path.write_text(text)
    with pytest.raises(InputError, match=cause) as error:
        solve(Attention(64, buffer_layout=path))
    assert str(path) in str(error.value)


@pytest.mark.parametrize(
    ("given", "cause"), [("vendor_nd", "did you mean 'vendor-nd'"), ("no.toml", "cannot read no.toml")]
)
def test_a_missing_layout(given, cause):
    with pytest.raises(InputError, match=cause):
        Attention(64, buffer_layout=given)


def test_a_users_layout_as_an_editor_saves_it(tmp_path):
    path = tmp_path / "我的.toml"
    path.write_bytes(("\ufeff" + BUFFER.replace("ub", "UB") + "count = 2\n" + LIMIT).replace("\n", "\r\n").encode())
    problem = Attention(64, buffer_layout=path)
    sides = range(16, 513, 16)
    assert problem.region(load_chip()).feasible == [
        (m, n) for m in sides for n in sides if 8 * m * n <= 253952 and m < 99
    ]
    assert solve(problem).plan.buffer_layout == "我的"


def test_slots_are_aligned_and_a_group_takes_its_largest_member():
    buffers = [
        {"name": "a", "memory": "ub", "size": 33, "count": 2, "group": "g"},
        {"name": "b", "memory": "ub", "size": 100, "group": "g"},
        {"name": "c", "memory": "ub", "size": 1},
        {"name": "d", "memory": "l0a", "size": 1},
    ]
    cases = [({}, 160, 512), ({"aligned": False}, 101, 1), ({"share": {"g": False}}, 288, 512)]
    for more, ub, l0a in cases:
        used = fit(layout_from_table({"buffer": buffers} | more, "t")).result.buffers
        assert (used["ub"].used, used["l0a"].used) == (ub, l0a)


@pytest.mark.parametrize("name", shipped_names())
def test_a_layout_survives_being_written(name):
    record = shipped(name).record | {"description": 'a "quoted" \\ 说明 # text\n\xa0\x7f'}
    assert tomllib.loads(layout_text(record, ["a comment"])) == record


def mutated(rng, table):
    odd = [
        0,
        -1,
        1.5,
        2**70,
        True,
        "",
        "M",
        "1/0",
        "x y",
        "-M",
        "N - M",
        "rows - 9",
        [],
        [1],
        {},
        {"max": 0},
        None,
        "é\n",
    ]
    table = copy.deepcopy(table)
    for _ in range(rng.randint(1, 2)):
        holder, key = table, rng.choice(list(table))
        while isinstance(holder[key], dict | list) and holder[key] and rng.random() < 0.9:
            holder = holder[key]
            key = rng.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
        if rng.random() < 0.2:
            del holder[key]
        else:
            holder[key] = copy.deepcopy(rng.choice(odd))
    return table


def fuzz(seed, rounds):
    rng, answered = random.Random(seed), 0
    for _ in range(rounds):
        name = rng.choice(shipped_names())
        try:
            layout = layout_from_table(mutated(rng, shipped(name).record), "fuzzed")
            if name in EXAMPLES:
                answer = fit(layout).to_dict()
            else:
                problem = Attention(128, heads=2, seq_q=200, buffer_layout=layout)
                answer = solve(problem, fix=rng.choice([{}, {"block_m": 256}])).to_dict()
                answer |= problem.region(load_chip()).to_dict()
            answered += bool(json.dumps(answer))
        except InputError as error:
            assert "fuzzed" in str(error) and "\n" not in str(error)
    return answered


def test_a_damaged_layout_gives_an_answer_or_an_input_error():
    assert fuzz(0, 300) > 20


def test_pasted_text_becomes_one_printable_line():
    buffer = {"name": "two\xa0words\x1b\n", "memory": "ub", "size": "4\xa0*\n8"}
    (read,) = layout_from_table({"description": "", "buffer": [buffer]}, "t").buffers
    assert (read.name, read.size.text) == ("two words", "4 * 8")
