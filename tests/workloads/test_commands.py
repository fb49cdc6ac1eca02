import csv
import json
import sys

import numpy as np
import pytest

from opt_model import Grouped, Matmul, load_chip, solve
from opt_model.cli.main import main
from opt_model.report.exports.launch import launched
from opt_model.report.matmul_plot import pieces
from opt_model.report.roofline import demand
from opt_model.workloads.reading import read_workload
from tests.workloads.files import LLAMA_3_8B, call, config_file, profile_file, text_file

SHAPES = (
    "name,m,n,k,head_dim,seq_q,count\n=1+1,64,96,32,,,2\n投影 $x_$,500,96,32,,,1\nbad,0,1,1,,,1\n@a,,,,64,70 90,1\n"
)


@pytest.fixture
def shapes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return text_file(tmp_path, SHAPES).name


def test_json_has_results_with_counts_and_skipped_rows(shapes, capsys):
    assert main(["workload", shapes, "--json"]) == 0
    answer = json.loads(capsys.readouterr().out)
    assert solve(Matmul(64, 96, 32)).to_dict().items() <= answer["results"][0].items()
    assert [each["count"] for each in answer["results"]] == [2, 1, 1]
    assert answer["skipped"] == [{"row": 4, "reason": "m must be at least 1, not 0"}]


def test_the_csv_keeps_names_as_text_and_reads_back(shapes, capsys):
    assert main(["workload", shapes, "--output", "plans.csv"]) == 0
    assert "Skipped row 4" in capsys.readouterr().out
    with open("plans.csv", encoding="utf-8-sig") as file:
        assert [row["name"] for row in csv.DictReader(file)] == ["'=1+1", "投影 $x_$", "'@a"]
    before, after = (
        [(each.problem, each.count) for each in read_workload(path).entries] for path in (shapes, "plans.csv")
    )
    assert before == after


def test_progress_shows_only_on_a_terminal(shapes, capsys, monkeypatch):
    main(["workload", shapes])
    assert capsys.readouterr().err == ""
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    main(["workload", shapes])
    assert "2/3" in capsys.readouterr().err


def test_an_infeasible_problem_gives_status_1_and_its_conflict(shapes, capsys):
    assert main(["workload", shapes, "--fix", "base_m=512,base_n=512"]) == 1
    assert "L0C is over by" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["workload", "--output", "shapes.csv"], "would be overwritten"),
        (["workload", "--output", "no/such.csv"], "no such folder"),
        (["workload", "--plot", "roof.bmp"], "must end in"),
        (["workload", "--jobs", "0"], "jobs must be at least 1"),
        (["workload", "--tokens", "16"], "is for a Hugging Face config"),
        (["workload", "--export", "cpsat"], "one problem"),
        (["workload", "--target", "cutlass"], "did you mean 'catlass'"),
        (["workload", "--time-limit", "soon"], "time_limit"),
        (["kernels", "--count", "0"], "count must be at least 1"),
        (["kernels", "--count", "2", "--operator", "conv"], "unknown operator"),
    ],
)
def test_bad_options_write_nothing(shapes, tmp_path, capsys, arguments, cause):
    assert main([arguments[0], shapes, *arguments[1:]]) == 2
    out, err = capsys.readouterr()
    assert not out and cause in err
    assert [path.read_text(encoding="utf-8") for path in tmp_path.iterdir()] == [SHAPES]


def test_a_config_becomes_as_many_catlass_kernels_as_were_asked_for(tmp_path, capsys):
    config = config_file(tmp_path, LLAMA_3_8B)
    assert main(["kernels", str(config), "--tp", "8", "--tokens", "1,512", "--count", "2", "--export", "catlass"]) == 0
    assert capsys.readouterr().out.count("struct Kernel") == 2


def test_plots_are_written(shapes, tmp_path):
    profile = profile_file(tmp_path, [call("MatMul", "32,64;64,48", "32,48")])
    assert main(["workload", shapes, "--plot", "shapes.svg"]) == 0
    assert main(["workload", str(profile), "--plot", "profile.svg"]) == 0
    assert main(["matmul", "2304", "2048", "512", "--fix", "tail=split", "--plot", "tiles.svg"]) == 0
    for name, label in (("shapes", "attention, predicted"), ("profile", "measured"), ("tiles", "the last: split")):
        assert label in (tmp_path / f"{name}.svg").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("problem", "fix"),
    [
        (Matmul(300, 200, 64), {"tail": "split"}),
        (Matmul(130, 170, 64, batch_a=2, batch_b=2), {"tail": "retile"}),
        (Matmul(8, 8, 64, batch_a=70, batch_b=70), {"branch": "iter_batch"}),
        (Grouped(100, 64, [70, 0, 200]), {}),
    ],
)
def test_the_drawn_tiles_cover_the_output_once(problem, fix):
    result = solve(problem, load_chip(cores=6), fix=fix)
    gemm = launched(result)
    covered = np.zeros((gemm.batch * sum(gemm.rows), gemm.n), int)
    for row, column, rows, columns, _ in pieces(gemm, result.plan):
        covered[row : row + rows, column : column + columns] += 1
    assert (covered == 1).all()


def test_the_roofline_counts_what_must_cross_hbm():
    assert demand(Matmul(10, 20, 30), l2_bytes=100) == (12000, 2 * (300 + 600 + 200) - 100)
