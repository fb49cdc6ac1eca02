from contextlib import suppress
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from opt_model import InputError, load_chip
from opt_model.hardware import PARAMETERS, chip_names
from opt_model.hardware.catalogue import chip_from_profile, profile_toml, unfitted
from opt_model.hardware.validation import HeldOutError


def profile(tmp_path, text):
    path = tmp_path / "mine.toml"
    path.write_text(text, encoding="utf-8")
    return path


@pytest.mark.parametrize(
    ("spelling", "soc"),
    [
        ("950PR", "950PR_9589"),
        ("a5", "950PR_9589"),
        ("Ascend950", "950PR_9589"),
        ("ascend910b", "910B2"),
        ("A2", "910B2"),
        ("910C", "910_9382"),
        ("ASCEND910B4-1", "910B4-1"),
        ("950dt_95a1", "950DT_95A1"),
    ],
)
def test_names_that_people_use(spelling, soc):
    assert load_chip(spelling).name == soc


def test_a_misspelt_chip_is_answered_with_the_nearest():
    with pytest.raises(InputError, match="did you mean '950PR_9589'"):
        load_chip("Ascend950PR9589")


@pytest.mark.parametrize(("name", "tflops", "hbm_tbps"), [("950PR", 432.5, 1.64), ("910B1", 363.7, 1.6)])
def test_peaks_are_the_published_ones(name, tflops, hbm_tbps):
    chip = load_chip(name)
    assert 2 * 256 * chip.cube_k("bf16") * chip.cores * chip.clock_mhz / 1e6 == pytest.approx(tflops, abs=0.05)
    assert chip.hbm_peak_rate * chip.clock_mhz / 1e6 == pytest.approx(hbm_tbps, abs=0.005)


def test_hbm_follows_the_memory_and_not_the_cores_or_the_clock():
    chips = [load_chip("950PR_9579"), load_chip("950PR_9589", cores=2), load_chip("950PR_9599")]
    assert len({round(chip.hbm_peak_rate * chip.clock_mhz) for chip in chips}) == 1


def test_every_soc_round_trips_and_has_plausible_constants():
    assert len(chip_names()) == 48
    for chip in map(load_chip, chip_names()):
        assert chip_from_profile(chip.to_dict()) == chip
        for version in (chip, unfitted(chip)):
            for name, parameter in PARAMETERS.items():
                least, most = parameter.plausible or (parameter.least, parameter.most)
                assert least <= getattr(version, name) <= most, (chip.name, name)


def test_a_profile_of_format_1_opens(tmp_path):
    chip = load_chip(
        profile(
            tmp_path,
            'format = 1\nbase = "910B3"\nlaunch_us = 3.25\nl1_bytes = 262144\n'
            '[[errors]]\noperator = "matmul"\ntiming = "device"\nrows = 40\nmedian = 0.04\np90 = 0.11\n',
        )
    )
    assert chip == replace(load_chip("910B3"), name="mine", launch_us=3.25, l1_bytes=262144)
    assert chip.errors == (HeldOutError(operator="matmul", timing="device", rows=40, median=0.04, p90=0.11),)


@pytest.mark.parametrize("name", ["950DT_9581", 'my "board" \\ 昇腾 🙂'])
def test_a_written_profile_reads_back_and_holds_only_the_changes(tmp_path, name):
    chip = replace(load_chip("950DT_9581", launch_us=4.5, l2_bytes=1 << 20), name=name)
    text = profile_toml(chip, "A test.")
    read = load_chip(profile(tmp_path, text))
    assert (read, read.errors) == (chip, chip.errors)
    assert "launch_us = 4.5" in text
    assert "l0a_bytes" not in text


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("launch_us = 2", "needs `base`"),
        ('base = "950"\nformat = 2', "format 2 is unknown"),
        ('base = "950"\nlaunch = 2', "did you mean 'launch_us'"),
        ('base = "950"\ncores = 1.5', "cores must be a whole number"),
        ('base = "950"\nl2_rate = nan', "l2_rate must lie between"),
        ('base = "950"\nl2_rate = "fast"', "l2_rate must be a number"),
        ('base = "950"\nfamily = "910B"', "not of the 910B family"),
        ('base = "950"\nerrors = 3', "errors must be"),
        ('base = "950"\n[[errors]]\noperator="matmul"\ntiming="device"\nrows=1\nmedian=-1\np90=1', "median must be"),
        ('base = "950"\nname = "a\\nb"', "one short line"),
        ("base = ", "not valid TOML"),
    ],
)
def test_a_bad_profile_names_its_file_and_the_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause) as caught:
        load_chip(profile(tmp_path, text))
    assert "mine.toml" in str(caught.value)


def test_more_cores_than_the_chip_has():
    with pytest.raises(InputError, match="has 24 Cube cores"):
        load_chip("910B", cores=25)


_SCALARS = st.one_of(st.integers(), st.floats(), st.booleans(), st.text(max_size=3), st.sampled_from(["950", "910B"]))
_ERROR = st.fixed_dictionaries(dict.fromkeys(["operator", "timing", "rows", "median", "p90"], _SCALARS))
_KEYS = st.sampled_from(["format", "name", "base", "family", "errors", "cores", "l2_rate", "launch_us"])


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.dictionaries(_KEYS, _SCALARS | st.lists(_SCALARS | _ERROR, max_size=2) | _ERROR, max_size=3))
def test_any_profile_is_a_chip_or_an_input_error(keys):
    with suppress(InputError):
        assert chip_from_profile({"base": "950"} | keys).hbm_peak_rate > 0
