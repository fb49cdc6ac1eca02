"""The model's HBM traffic against the replay's LRU cache, away from the cliff's edge, where the two must agree."""

import pytest

from opt_model import Grouped, Matmul
from opt_model.matmul.replay import replay
from tests.matmul.cases import evaluated, own_chip

PINS = {"branch": "asw", "fold": "none", "tail": "none", "resident": "none", "cores_used": 4}
PINS |= {"base_m": 16, "base_n": 16, "base_k": 32, "l1_k": 32}
STRIP = 16 * 64 * 2  # one tile's A or B, over all of K
SQUARE = Matmul(256, 256, 64)  # 16 strips of each


def misses(problem, l2_strips, **pins):
    result = evaluated(problem, own_chip(l2_bytes=l2_strips * STRIP), PINS | pins)
    counted = replay(problem, result.chip, result.plan).counts["hbm_read_bytes"]
    return counted / STRIP, result.counts["hbm_read_bytes"] / STRIP


@pytest.mark.parametrize(
    ("l2_strips", "band", "strips"),
    [
        (40, 1, 16 + 16),  # everything stays
        (26, 4, 16 + 16),  # B and one band of A stay
        (10, 1, 16 + 16 * 16),  # B is read for every band
        (10, 2, 16 + 8 * 16),
        (10, 4, 16 + 4 * 16),
        (5, 8, 16 * 16 + 2 * 16),  # and a band of A for every wave
    ],
)
def test_the_band_decides_how_often_an_operand_comes_from_hbm(l2_strips, band, strips):
    counted, charged = misses(SQUARE, l2_strips, band=band)
    assert charged == strips
    assert counted == pytest.approx(strips, rel=0.1)  # the last wave leaves the order of bands


@pytest.mark.parametrize(("l2_strips", "strips"), [(26, 3 * 4 + 16), (10, 3 * 4 + 3 * 16)])
def test_a_broadcast_operand_is_read_for_each_batch_unless_it_stays(l2_strips, strips):
    counted, charged = misses(Matmul(64, 256, 64, batch_a=3), l2_strips, band=4)
    assert charged == strips
    assert counted == pytest.approx(strips, rel=0.15)


@pytest.mark.parametrize(("warm", "strips"), [("", 4 + 16), ("a", 16), ("b", 4), ("a,b", 0)])
def test_warm_operands_that_fit_never_come_from_hbm(warm, strips):
    assert misses(Matmul(64, 256, 64, warm=warm), 20, band=4) == (strips, strips)


def test_a_warm_activation_hits_while_cold_weights_stream_past_it():
    assert misses(Matmul(16, 1024, 64, warm="a"), 12) == (64, 64)


def test_a_warm_operand_hits_at_most_as_far_as_it_fits():
    counted, charged = misses(Matmul(16, 1024, 64, warm="b"), 12)
    assert counted >= charged == 1 + 64 - 12


def test_the_weights_of_an_empty_expert_are_not_read():
    assert misses(Grouped(64, 64, [16, 0, 0, 32]), 40) == (3 + 2 * 4, 3 + 2 * 4)


def test_an_experts_short_tile_finds_its_weights_gone():
    counted, charged = misses(Grouped(64, 64, [48] * 4), 10, base_m=32)
    assert charged == counted == 12 + 2 * 16
