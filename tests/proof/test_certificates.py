"""Whole certificates: what `verify` accepts, and what it does after an edit."""

import json
import random
from pathlib import Path

import pytest

from opt_model import Grouped, InputError, Matmul, load_chip, solve, verify
from opt_model.hardware import costs
from opt_model.verifying import verify_text

PROBLEM = Matmul(1000, 3000, 5120)


@pytest.fixture(scope="module")
def text():
    return solve(PROBLEM).certificate()


@pytest.mark.parametrize(
    ("problem", "chip", "fix"),
    [
        (PROBLEM, load_chip("910B", cores=7, l1_bytes=1 << 17), {"base_m": 128}),
        (Matmul(30, 20, 700, batch_a=90, batch_b=1, trans_a=True, bias=True), load_chip(), {}),
        (Grouped(512, 256, [37, 0, 212], b_dtype="int4", group_size=128, warm="a"), load_chip(), {}),
        (PROBLEM, load_chip(), {"base_m": 512, "base_n": 512}),
        (PROBLEM, load_chip(), {"branch": "merge_batch"}),
        (Matmul(2**31 - 1, 2**20, 500), load_chip(), {}),
    ],
)
def test_a_saved_certificate_verifies(problem, chip, fix, tmp_path):
    result = solve(problem, chip, fix=fix)
    result.save_certificate(tmp_path / "proof.json")
    verdict = verify(tmp_path / "proof.json")
    assert verdict.valid
    assert verdict.cycles == result.cycles


def loosen_a_capacity(certificate):
    for branch in certificate["branches"]:
        branch["model"]["nodes"] = [
            ["const", 2**19 + 1] if n == ["const", 2**19] else n for n in branch["model"]["nodes"]
        ]


def longest(certificate):
    return max(certificate["branches"], key=lambda branch: len(branch["tree"]))


def drop_a_rival(certificate):
    certificate.update(branches=[certificate["branches"][certificate["branch"]]], branch=0)


EDITS = {
    "lower cost": lambda c: c.update(cycles=c["cycles"] - 1),
    "higher cost": lambda c: c.update(cycles=c["cycles"] + 1),
    "no cost": lambda c: c.update(cycles=None),
    "plan size": lambda c: c["plan"].update(base_m=c["plan"]["base_m"] - 16),
    "plan label": lambda c: c["plan"].update(branch="iter_batch"),
    "plan field missing": lambda c: c["plan"].pop("l1_k"),
    "plan field added": lambda c: c["plan"].update(extra=1),
    "point": lambda c: c["point"].update(base_m=1),
    "problem size": lambda c: c["problem"].update(m=1001),
    "problem dtype": lambda c: c["problem"].update(dtype="fp16", b_dtype="fp16"),
    "problem field": lambda c: c["problem"].update(colour=1),
    "chip": lambda c: c["chip"].update(cores=28),
    "pins": lambda c: c["pins"].update(base_m=16),
    "capacity": loosen_a_capacity,
    "constraint dropped": lambda c: longest(c)["model"]["constraints"].pop(),
    "constraint renamed": lambda c: longest(c)["model"]["constraints"][0].update(name="other"),
    "branch dropped": drop_a_rival,
    "tree truncated": lambda c: longest(c).update(tree=longest(c)["tree"][:-2]),
    "tree a single leaf": lambda c: longest(c).update(tree="."),
    "last split undone": lambda c: longest(c).update(
        tree=longest(c)["tree"].rstrip(".")[:-1].ljust(len(longest(c)["tree"]) - 2, ".")
    ),
}


@pytest.mark.parametrize("edit", EDITS)
def test_an_edited_certificate_fails(text, edit):
    certificate = json.loads(text)
    assert verify_text(json.dumps(certificate)).valid
    EDITS[edit](certificate)
    assert not verify_text(json.dumps(certificate)).valid


def test_a_legal_plan_that_is_not_the_best_fails(text):
    certificate = json.loads(text)
    model = PROBLEM.models(load_chip(), {})[certificate["branch"]]
    point = certificate["point"] | {"base_k": 1, "l1_k": 1}
    assert model.cost_at(point) > certificate["cycles"]
    certificate.update(point=point, plan=model.plan_at(point), cycles=model.cost_at(point))
    assert "could hold a better plan" in verify_text(json.dumps(certificate)).message


def test_after_the_model_changes_the_proof_is_still_checked(text, monkeypatch):
    monkeypatch.setattr(costs, "launch_cycles", lambda chip: 1)
    verdict = verify_text(text)
    assert (verdict.proof_holds, verdict.model_is_current, verdict.valid) == (True, False, False)
    assert "differs from today's" in verdict.message


def test_a_changed_chip_cannot_pass_for_the_shipped_one():
    result = solve(Matmul(64, 64, 64), load_chip(l2_rate=900))
    assert "changed to l2_rate=900" in verify_text(result.certificate()).message


def test_a_stored_format_1_certificate_still_opens():
    verdict = verify(Path(__file__).with_name("format_1.json"))
    assert verdict.proof_holds


def test_no_mutation_crashes_the_checker_or_proves_another_cost():
    result, rng = solve(Matmul(40, 40, 40), load_chip(cores=2)), random.Random(0)
    text = result.certificate()
    for _ in range(300):
        certificate = node = json.loads(text)
        while True:
            key = rng.choice(list(node) if isinstance(node, dict) else range(len(node)))
            if not (isinstance(node[key], dict | list) and node[key]) or rng.random() < 0.1:
                break
            node = node[key]
        node[key] = rng.choice([None, -1, 0, 1, 7, 2**63, -(10**30), 1.5, True, "", "é.", "mul", [], [[]], {}])
        try:
            verdict = verify_text(json.dumps(certificate))
        except InputError:
            continue
        assert not verdict.valid or verdict.cycles == result.cycles
