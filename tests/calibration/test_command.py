import json

import pytest

from opt_model import Matmul, load_chip, solve
from opt_model.cli.main import main
from tests.calibration.synthetic import HEADER, lines, timed_shapes, write


@pytest.fixture(scope="module")
def rows():
    return lines(timed_shapes(load_chip("950PR_950z", launch_us=6), 15, noise=0.01))


def test_the_written_profile_predicts_and_carries_its_error(tmp_path, capsys, rows):
    times = write(tmp_path / "times.csv", [f"{row},950pr_950z" for row in rows], f"{HEADER},chip")
    output, plot = tmp_path / "mine.toml", tmp_path / "fit.svg"
    assert main(["calibrate", str(times), "--output", str(output), "--plot", str(plot), "--json"]) == 0
    answer = json.loads(capsys.readouterr().out)
    chip = load_chip(output)
    assert (chip.name, chip.launch_us) == ("950PR_950z", answer["fitted"]["launch_us"]["after"])
    assert chip.launch_us == pytest.approx(6, rel=0.03)
    assert "softmax_passes" in answer["left_alone"]
    assert (
        solve(Matmul(16, 16, 16), chip).to_dict()["accuracy"]["median_error"] == answer["errors"][0]["after"]["median"]
    )
    assert "<svg" in plot.read_text()


def test_the_report_shows_the_error_the_constants_and_what_was_skipped(tmp_path, capsys, rows):
    times = write(tmp_path / "times.csv", [*rows, "1,1,1,bf17,3"])
    assert main(["calibrate", str(times), "--chip", "950PR_950z", "--output", str(tmp_path / "mine.toml")]) == 0
    printed = capsys.readouterr().out
    for words in ("held-out", "launch_us", "left alone", "row 17: unknown dtype"):
        assert words in printed


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda rows: rows[:3], "too few usable rows"),
        (lambda rows: rows[:1] * 50, "too few usable rows"),
        (lambda rows: [], "too few usable rows"),
        (lambda rows: [row.replace("bf16", "bf17") for row in rows], "unknown dtype 'bf17'"),
        (lambda rows: [*rows, "8,8,8,bf16,-2"], "negative"),
    ],
)
def test_bad_input_leaves_the_output_as_it_was(tmp_path, capsys, rows, change, cause):
    output = tmp_path / "mine.toml"
    output.write_text("precious")
    assert main(["calibrate", str(write(tmp_path / "times.csv", change(rows))), "--output", str(output)]) == 2
    assert cause in capsys.readouterr().err
    assert output.read_text() == "precious"


@pytest.mark.parametrize(("output", "cause"), [("times.csv", "must end in .toml"), ("no/x.toml", "no such folder")])
def test_an_output_that_chip_could_not_read_is_refused(tmp_path, capsys, rows, output, cause):
    times = write(tmp_path / "times.csv", rows)
    assert main(["calibrate", str(times), "--output", str(tmp_path / output)]) == 2
    assert cause in capsys.readouterr().err
