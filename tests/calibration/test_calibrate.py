from dataclasses import replace

import numpy as np
import pytest

from opt_model import Attention, Grouped, InputError, Matmul, load_chip, solve
from opt_model.calibration import Measurement, Readings, calibrate, calibrating
from opt_model.calibration.predictions import CONSTANTS, Case, Predictor
from opt_model.hardware.catalogue import unfitted
from opt_model.workloads.runner import Runner
from tests.calibration.synthetic import start_chip, timed_shapes

TRUTH = {"launch_us": 4.5, "hbm_efficiency": 0.7}


def readings(timed, **details):
    return [Measurement(where=f"row {i}", problem=p, duration_us=t, **details) for i, (p, t) in enumerate(timed)]


@pytest.fixture(scope="module")
def rows():
    return readings(timed_shapes(start_chip().with_parameters(TRUTH), 45, noise=0.01))


@pytest.fixture(scope="module")
def calibration(rows):
    return calibrate(Readings(rows), start_chip())


def test_noisy_times_give_back_the_constants_and_move_no_other(calibration):
    assert set(calibration.fitted) == set(TRUTH)
    for name, value in TRUTH.items():
        assert getattr(calibration.chip, name) == pytest.approx(value, rel=0.03)


def test_the_held_out_error_falls_to_the_noise_and_is_recorded(calibration):
    (score,) = calibration.scores
    assert score.before.median > 0.15
    assert 0.002 < score.after.median < 0.015
    assert [(error.rows, error.median) for error in calibration.chip.errors] == [(45, score.after.median)]


def test_two_processes_give_the_same_calibration(rows, calibration):
    assert calibrate(Readings(rows), start_chip(), runner=Runner(jobs=2)).to_dict() == calibration.to_dict()


def test_a_held_out_prediction_does_not_see_the_times_of_its_fold(rows, monkeypatch):
    monkeypatch.setattr(calibrating, "_JITTERS", ())  # so that both runs choose among the same plans
    calibration = calibrate(Readings(rows), start_chip())
    hidden = {p.measurement.where: p.held_out_us for p in calibration.predictions if p.fold == 0}
    altered = [replace(row, duration_us=row.duration_us * (1.1 if row.where in hidden else 1)) for row in rows]
    again = calibrate(Readings(altered[::-1]), start_chip())
    assert {p.measurement.where: p.held_out_us for p in again.predictions if p.fold == 0} == pytest.approx(hidden)
    assert again.chip != calibration.chip


def test_rows_beyond_the_limit_test_the_fit(rows):
    found = calibrate(Readings(rows), start_chip(), fit_calls=32)
    assert found.fitted_rows < len(found.predictions) == len(rows)
    assert found.scores[0].after.median < 0.02


def test_one_shape_stays_in_one_fold_and_one_wild_time_moves_nothing():
    timed = list(timed_shapes(start_chip(), 15, noise=0.01))
    twins = [(twin := replace(p, dtype="fp16", b_dtype="fp16"), solve(twin, start_chip()).latency_us) for p, _ in timed]
    timed[0] = timed[0][0], timed[0][1] * 5
    found = calibrate(Readings(readings(timed + twins)), start_chip())
    assert len({(p.measurement.shape, p.fold) for p in found.predictions}) == len({p for p, _ in timed})
    assert found.fitted == []


def test_host_overhead_is_an_offset_and_no_part_of_the_chip():
    timed = [(problem, time + 30) for problem, time in timed_shapes(start_chip(), 18, noise=0.01)]
    found = calibrate(Readings(readings(timed, timing="host_wall")), start_chip())
    assert found.host_offset_us == pytest.approx(30, abs=0.5)
    assert found.chip.launch_us == start_chip().launch_us
    assert found.scores[0].after.median < 0.02


def test_rows_that_cannot_be_predicted_are_listed_with_the_cause(rows):
    odd = [
        replace(rows[0], where="other family", soc="910B"),
        replace(rows[0], where="too many cores", cores=64),
        replace(rows[0], where="huge tile", pins=(("base_m", 1024), ("base_n", 1024))),
        replace(rows[0], where="untuned", tuned=False),
        replace(rows[0], where="a file", soc="other.toml"),
    ]
    skipped = dict(calibrate(Readings(rows[:10] + odd), start_chip()).skipped)
    causes = ["910B family", "4 Cube cores", "no plan", "not tuned", "must name a SoC"]
    assert len(skipped) == len(odd)
    for row, cause in zip(odd, causes, strict=True):
        assert cause in skipped[row.where]


def test_times_in_milliseconds_are_refused(rows):
    with pytest.raises(InputError, match="in microseconds"):
        calibrate(Readings([replace(row, duration_us=row.duration_us / 1000) for row in rows]), start_chip())


@pytest.mark.parametrize(
    ("problem", "pins"),
    [
        (Matmul(1000, 3000, 5120), {}),
        (Matmul(64, 64, 65536), {"branch": "stream_k"}),
        (Matmul(8192, 8192, 16384, trans_b=True), {"base_m": 128, "base_n": 256}),
        (Matmul(8, 16, 256, batch_a=512, batch_b=512), {"branch": "merge_batch"}),
        (Matmul(33, 70, 50, batch_a=512, batch_b=512, bias=True), {"branch": "iter_batch"}),
        (Matmul(64, 512, 512, batch_b=8), {"fold": "n"}),
        (Matmul(16, 4096, 4096, b_dtype="int4", group_size=128, warm=["a"]), {}),
        (Grouped(2048, 7168, [300, 0, 17, 212, 64]), {}),
        (Attention(head_dim=128, heads=8, seq_q=1024, seq_kv=1024, causal=True, buffer_layout="vendor-nd"), {}),
    ],
)
def test_the_fast_estimate_is_the_cost_of_the_kept_plan(problem, pins):
    chip = unfitted(load_chip())
    other = chip.with_parameters({"launch_us": 5, "hbm_efficiency": 0.7, "miss_stall": 0.6, "load_start_cycles": 500})
    predictor = Predictor([Case(problem, chip, tuple(pins.items()))], Runner())
    assert predictor.solve("test", [(0, {})]) == {0: solve(problem, chip, fix=pins).latency_us}
    optimum = predictor.solve("test", [(0, {name: getattr(other, name) for name in CONSTANTS})])[0]
    assert optimum == solve(problem, other, fix=pins).latency_us
    predictor.prepare([0])
    points = np.array([[getattr(each, name) for each in (chip, other)] for name in CONSTANTS], dtype=float)
    assert predictor.estimate(points)[0] == pytest.approx(
        [solve(problem, chip, fix=pins).latency_us, optimum], rel=0.005
    )
