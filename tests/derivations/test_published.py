"""The audit of the three notes. Expected figures are worked out here by hand, not read from the model."""

from collections import Counter
from pathlib import Path

import pytest
from msgspec.structs import replace

from derivations import audit, model, report
from derivations.auditing import judged
from derivations.crossings import crossings
from derivations.sheet import published_sheets
from opt_model import load_chip
from opt_model.attention import pipes
from opt_model.baselines import published_tail
from opt_model.hardware import PARAMETERS, costs


@pytest.fixture(scope="module")
def findings():
    return {finding.id: finding for finding in audit(steps=True)}


def test_every_claim_is_settled(findings):
    assert Counter(name.split(".")[0] for name in findings) == {"tail": 37, "bmm": 54, "attn": 49}
    assert [name for name, finding in findings.items() if "unsettled" in (finding.verdict, finding.on_chip)] == []


def test_errata_page_is_current(findings):
    page = Path(__file__).parents[2] / "docs" / "errata.md"
    wanted = report.overview_markdown(list(findings.values()), "950PR_9589") + "\n"
    assert page.read_text(encoding="utf-8") == wanted, "run: tileproof audit --markdown > docs/errata.md"


def hit_rate(m, l2, hbm):
    return 100 * (1 / hbm - m / 8192) / (1 / hbm - 1 / l2)


@pytest.mark.parametrize(
    ("name", "verdict", "derived", "on_chip"),
    [
        ("tail.mte2_tile_threshold", "holds_after_rounding", 486 / 5.2, 8192 / 100),
        ("tail.fix_k_threshold", "holds_after_rounding", 486 / 1.6, 8192 / 31),
        ("tail.gm_tile_threshold", "holds_after_rounding", 486 / 1.6, 8192 / 31),
        ("tail.flip_187", "holds_after_rounding", 2 * 486 / 5.2, 2 * 8192 / 100),
        ("bmm.ridge_270", "holds_after_rounding", 32 * 8192 * 1.65 / 1600, 8192 / 31),
        ("bmm.streamk.const_1690", "wrong", 168.96, 40 * 4096 / (32 * 31)),
        ("bmm.case1.t_mmad", "wrong", 4096**2 / 1.65e6, 4096**2 / 1.65e6),
        ("attn.hit_m128", "wrong", hit_rate(128, 101, 31), hit_rate(128, 100, 31)),
        ("attn.l2_bw", "holds_after_rounding", 101.5625, 100),
        ("attn.n_min", "holds", 119, 86),
        ("attn.ub_sep_max_n128", "wrong", 101, 101),
        ("attn.l1_max_n128", "holds", 219, 219),
    ],
)
def test_values(findings, name, verdict, derived, on_chip):
    finding = findings[name]
    assert (finding.verdict, finding.derived, finding.on_chip) == (
        verdict,
        pytest.approx(derived),
        pytest.approx(on_chip),
    )


def test_formulas_and_implied_constants(findings):
    assert findings["attn.m_bound_formula"].derived == "8192/Mix_bw"
    assert findings["tail.mte2_tile_threshold"].formula == "512*cube_k_fp16/l2_rate"
    for name in ("tail.mte2_tile_threshold", "tail.fix_k_threshold", "tail.gm_tile_threshold", "tail.flip_187"):
        assert round(float(findings[name].steps[-1].text)) == 486


def test_another_chip_moves_only_on_chip():
    [finding] = audit("tail.mte2_tile_threshold", load_chip("910B"))
    assert (finding.derived, finding.on_chip) == pytest.approx((486 / 5.2, 8192 / 110))
    assert [each.on_chip for each in audit(["bmm.t_mmad_fp8", "attn.n_min"], load_chip("910B"))] == [0, None]


def test_fitted_constants_move_nothing(findings):
    extreme = load_chip(**{name: each.plausible[1] for name, each in PARAMETERS.items() if each.plausible})
    assert all(each.on_chip == findings[each.id].on_chip for each in audit(["attn", "bmm.case*"], extreme))


@pytest.mark.parametrize(
    ("name", "stated", "verdict"),
    [
        ("bmm.streamk.const_1690", "168.96", "holds"),
        ("bmm.streamk.const_1690", "169", "holds_after_rounding"),
        ("attn.hit_m128", "74", "holds_after_rounding"),
        ("attn.hit_formula", "(1/31 - M/8192) / (1/31 - 1/101)", "holds"),
        ("attn.host_rule_matches", "64", "holds"),
        ("bmm.tiling.thin_m", "fits 64 / 128 / 256", "holds"),
        ("tail.mte2_tile_threshold", "83.2", "wrong"),
        ("tail.t_mmad", "sM*sN*K/Q16", "wrong"),
        ("attn.ub_128_shared", "64 / 247.25 / 512", "wrong"),
        ("attn.ub_shared_formula", "3*M*N + 4*M*D + 54*M + 512", "wrong"),
    ],
)
def test_a_verdict_follows_the_stated_value(findings, name, stated, verdict):
    [(sheet, claim)] = [(sheet, claim) for sheet in published_sheets() for claim in sheet.claim if claim.id == name]
    assert judged(sheet, [replace(claim, stated=stated)], load_chip())[0].verdict == verdict != findings[name].verdict


@pytest.mark.parametrize(
    ("module", "formula", "name", "factor"),
    [
        (costs, "cube_cycles", "tail.mte2_tile_threshold", 1 / 2),
        (costs, "mixed_read_cycles", "tail.flip_187", 2),
        (costs, "fixpipe_cycles", "tail.fix_k_threshold", 2),
        (costs, "shared_read_cycles", "bmm.streamk.const_1690", 2),
        (pipes, "drain_cycles", "attn.ub_bw_n128", 2),
    ],
)
def test_doubling_a_formula_of_the_model_moves_the_threshold(
    findings, monkeypatch, request, module, formula, name, factor
):
    original = getattr(module, formula)
    monkeypatch.setattr(module, formula, lambda *args: 2 * original(*args))
    model.model_functions.cache_clear()
    request.addfinalizer(model.model_functions.cache_clear)
    [moved] = audit(name)
    assert (moved.verdict, moved.derived) == ("wrong", pytest.approx(factor * findings[name].derived))


def test_counterexamples_to_the_table_are_real(findings):
    def matches(name):
        case = findings[name].case
        job = published_tail.Waves(256 * case["rows"], 256 * case["columns"], 1024, 256, 256, beyond_l2=True)
        return published_tail.decide(job).matches

    assert matches("tail.table_complete") == ()
    assert len(matches("tail.table_exclusive")) == 2


def test_real_solves_cross_where_derived():
    found = crossings(load_chip())
    assert len(found) == 10
    for crossing in found:
        assert 0 <= crossing.nominal.value - crossing.derived <= 16, crossing
        if crossing.rival != "reduce":
            assert (crossing.nominal.slowest_before, crossing.nominal.slowest_from) == (crossing.rival, "cube")
