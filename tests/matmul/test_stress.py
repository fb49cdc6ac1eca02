"""A seeded slice of benchmarks/stress.py."""

import pytest

from benchmarks import stress
from opt_model.solver import cpsat


@pytest.mark.parametrize("first", range(0, 100, 20))
def test_cpsat_and_the_proof_agree_and_every_certificate_verifies(monkeypatch, first):
    monkeypatch.setattr(stress, "SECONDS_PER_CASE", 600)
    for trial in map(stress.trial, range(first, first + 20)):
        assert trial.answer != "not closed" and not trial.faults, trial


def test_a_false_word_from_cpsat_is_counted(monkeypatch):
    monkeypatch.setattr(cpsat, "minimise", lambda *_, **__: cpsat.Answer(None, complete=True))
    trial = next(each for each in map(stress.trial, range(100)) if each.answer == "optimal")
    assert [fault.split(":")[0] for fault in trial.faults] == ["CP-SAT and the proof disagree"]
