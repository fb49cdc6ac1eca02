import json
import pickle

import numpy as np
import pytest

from opt_model import Attention, InputError, load_chip, solve, verify
from opt_model.baselines.vendor_attention import propose
from opt_model.layouts.layout import layout_text, shipped


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"head_dim": 0}, "head_dim must be at least 1"),
        ({"head_dim": 1.5}, "head_dim must be a whole number"),
        ({"head_dim": 2**20}, "over the limit"),
        ({"heads": 12, "kv_heads": 5}, r"kv_heads \(5\) must divide heads \(12\)"),
        ({"v_dim": 256, "shared_kv": True}, "cannot exceed head_dim"),
        ({"seq_q": 0}, "seq_q must be at least 1"),
        ({"seq_q": "12"}, "seq_q must be a whole number"),
        ({"seq_q": []}, "number of lengths"),
        ({"seq_q": [1, -2]}, "at least 0"),
        ({"seq_q": [1, 2], "seq_kv": [1, 2, 3]}, "as many lengths"),
        ({"seq_q": [1, 2], "batch": 3}, "batch is 3, but 2 lengths"),
        ({"seq_q": [1, 0], "seq_kv": [0, 5]}, "no sequence has both"),
        ({"seq_q": 2**30, "batch": 2**20}, "over the limit"),
        ({"window": 128}, "must be a pair"),
        ({"window": (-2, 0)}, "at least -1"),
        ({"causal": "no"}, "true or false"),
        ({"dtype": "int4"}, "unknown dtype"),
        ({"dtype": "fp8", "kv_dtype": "bf16"}, "no kernel takes fp8 queries"),
        ({"head_dim": 80, "kv_dtype": "int4"}, "no multiple of 64"),
        ({"page_size": 24}, "multiple of 16"),
        ({"page_size": 0}, "at least 1"),
        ({"page_size": "large"}, "whole number or auto"),
        ({"buffer_layout": 3}, "its name or its file"),
    ],
)
def test_bad_input_names_the_cause(fields, cause):
    with pytest.raises(InputError, match=cause):
        Attention(**{"head_dim": 128} | fields)


@pytest.mark.parametrize("fields", [{"dtype": "fp8"}, {"kv_dtype": "fp8"}, {"kv_dtype": "mxfp4"}])
def test_a_dtype_that_the_chip_lacks(fields):
    with pytest.raises(InputError, match="910B2"):
        solve(Attention(128, **fields), "910B")


def test_defaults_and_lists():
    problem = Attention(192, seq_q=1, seq_kv=np.array([5, 9]), shared_kv=True, window=[4, None], page_size="AUTO")
    assert (problem.v_dim, problem.batch, problem.kv_heads, problem.window) == (192, 2, 1, (4, -1))
    assert Attention(**json.loads(json.dumps(problem.to_dict()))) == problem == pickle.loads(pickle.dumps(problem))
    assert len({problem, Attention(**problem.to_dict())}) == 1


def test_a_certificate_holds_a_users_layout_and_never_opens_a_path(tmp_path):
    mine, proof = tmp_path / "mine.toml", tmp_path / "proof.json"
    mine.write_text(layout_text({key: value for key, value in shipped("vendor-nd").record.items() if key != "name"}))
    solve(Attention(80, seq_q=[700, 90], causal=True, buffer_layout=mine)).save_certificate(proof)
    certificate = json.loads(proof.read_text())
    assert str(tmp_path) not in proof.read_text()

    certificate["problem"]["buffer_layout"] = str(mine)
    (named := tmp_path / "named.json").write_text(json.dumps(certificate))
    assert "unknown layout" in verify(named).message
    mine.unlink()
    assert verify(proof)


def test_pinning_a_shipped_layout_is_the_same_as_naming_it():
    named = solve(Attention(160, buffer_layout="vendor-dn"))
    assert solve(Attention(160), fix={"buffer_layout": "vendor-dn"}).plan == named.plan


@pytest.mark.parametrize(
    ("layout", "fields", "name"),
    [
        ("vendor-dn", {"causal": True}, "no_mask"),
        ("vendor-dnu", {"window": (64, 0)}, "no_window"),
        ("vendor-mla", {}, "mla_only"),
        ("vendor-nd", {"dtype": "int8"}, "input_width"),
        ("published-shared", {"kv_dtype": "int8"}, "input_width"),
    ],
)
def test_a_layout_refuses_a_call_that_its_kernel_cannot_run(layout, fields, name):
    assert name in [each.name for each in solve(Attention(128, buffer_layout=layout, **fields)).conflict]


@pytest.mark.parametrize(
    ("fields", "wanted"),
    [
        ({"head_dim": 256, "kv_heads": 4, "seq_q": 8}, ("nd", 128, 128)),
        ({"head_dim": 256, "kv_heads": 4, "seq_q": 7}, ("nd", 64, 256)),
        ({"seq_q": 256, "causal": True}, ("dnu", 128, 256)),
        ({"seq_q": 256, "window": (511, 0)}, ("nd", 128, 128)),
        ({"seq_q": 255}, ("dn", 128, 128)),
        ({"seq_q": 255, "causal": True}, ("nd", 128, 128)),
        ({"seq_q": 64, "kv_heads": 1, "seq_kv": 129}, ("nd", 64, 256)),
        ({"seq_q": 64, "seq_kv": 128}, ("dn", 128, 128)),
        ({"seq_q": 1, "window": (128, 0)}, ("nd", 128, 128)),
        ({"seq_q": 1, "window": (129, 0)}, ("nd", 64, 256)),
        ({"head_dim": 576, "v_dim": 512, "shared_kv": True}, ("mla", 96, 112)),
    ],
)
def test_the_vendors_rule(fields, wanted):
    fields = {"head_dim": 128, "seq_kv": 4096} | fields
    proposal = propose(Attention(**fields), load_chip())
    assert (proposal.buffer_layout.removeprefix("vendor-"), *proposal.pins.values()) == wanted
    theirs = solve(Attention(**fields, buffer_layout=proposal.buffer_layout), fix=proposal.pins)
    assert solve(Attention(**fields)).cycles <= theirs.cycles


@pytest.mark.parametrize(
    ("problem", "chip", "reason"),
    [
        (Attention(128), "910B", "950 only"),
        (Attention(80), "950", "not 80"),
        (Attention(64, dtype="fp8"), "950", "bf16"),
    ],
)
def test_the_vendors_rule_says_where_it_does_not_apply(problem, chip, reason):
    proposal = propose(problem, load_chip(chip))
    assert proposal.pins is None and reason in proposal.note
