"""`tileproof matmul`, `grouped`, `verify` and `chips`, as a user runs them."""

import json
import os
import subprocess
import sys

import pytest

from opt_model import Matmul, __version__, load_chip, solve
from opt_model.cli.main import COMMANDS, main


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(line):
        status = main(line.split())
        return status, *capsys.readouterr()

    return run


def python(*arguments, **options):
    return subprocess.run([sys.executable, *arguments], stderr=subprocess.PIPE, text=True, check=False, **options)


def test_json_is_what_the_api_gives(run):
    status, out, _ = run("matmul 300 200 500 --batch-a 4 --dtype FP16 --trans-b --bias --chip a2 --cores 20 --json")
    problem = Matmul(300, 200, 500, batch_a=4, dtype="fp16", trans_b=True, bias=True)
    answer = json.loads(out)
    assert (status, answer) == (0, solve(problem, load_chip("910B2", cores=20)).to_dict())
    assert Matmul(**answer["problem"]) == problem
    assert list(answer["buffers"]) == ["l0a", "l0b", "l0c", "l1", "ub"]


def test_the_report_fits_one_screen_and_shows_the_operands_as_stored(run):
    status, out, _ = run("matmul 1000 3000 5120 --trans-b")
    lines = out.splitlines()
    assert status == 0
    assert len(lines) <= 24
    assert max(map(len, lines)) <= 100
    assert all(text in out for text in ("950PR_9589", "B [3000, 5120]", "optimal", "predicted", "floor", "< slowest"))


def test_an_impossible_pin_is_explained_with_status_1(run):
    status, out, _ = run("matmul 4096 4096 4096 --fix base_m=256 --fix base_k=192")
    assert status == 1
    assert "L0A is over by 32,768 B" in out


def test_verify_gives_each_exit_status(run, tmp_path):
    assert run("grouped 256 512 --experts 8 --tokens 100 --certificate proof.json")[0] == 0
    assert run("verify proof.json")[0] == 0
    certificate = json.loads((tmp_path / "proof.json").read_text())
    (tmp_path / "edited.json").write_text(json.dumps(certificate | {"cycles": 1}))
    status, out, _ = run("verify edited.json --json")
    assert (status, json.loads(out)["valid"]) == (1, False)
    (tmp_path / "cut.json").write_text(json.dumps(certificate)[:500])
    assert run("verify cut.json")[0] == 2


def test_a_time_limit_gives_a_gap_and_no_certificate(run, tmp_path):
    status, out, err = run("matmul 5000 3000 5120 --time-limit 0 --certificate proof.json --json")
    answer = json.loads(out)
    assert (status, answer["status"]) == (0, "feasible")
    assert answer["lower_bound_cycles"] <= solve(Matmul(5000, 3000, 5120)).cycles <= answer["cycles"]
    assert answer["gap"] > 0
    assert "no certificate" in err
    assert not list(tmp_path.iterdir())


def test_compare_costs_both_baselines(run):
    answer = json.loads(run("matmul 2048 2048 2048 --compare --json")[1])
    assert answer["baselines"].keys() == {"published", "vendor"}
    assert answer["baselines"]["vendor"]["latency_us"] >= answer["latency_us"]


def test_chips_lists_all_and_shows_one(run):
    assert len(json.loads(run("chips --json")[1])["chips"]) == 48
    status, out, _ = run("chips ascend910b --set l1_bytes=4096")
    assert status == 0
    assert "910B2" in out and "4,096" in out


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("matmul 0 1 1", "m must be at least 1"),
        ("matmul 1 -4 1", "n must be at least 1"),
        ("matmul 1 1 1.5", "k must be a whole number"),
        ("matmul 1 1 2147483648", "limit of 2,147,483,647"),
        ("matmul 2000000000 2000000000 2000000000", "limit of 2^60"),
        ("matmul 1 1", "required: K"),
        ("matmul 1 1 1 1", "unexpected argument"),
        ("matmul 1 1 1 --dtype bf61", "did you mean 'bf16'"),
        ("matmul 1 1 1 --chip 950PR_9588", "did you mean"),
        ("matmul 1 1 1 --fix basem=16", "did you mean 'base_m'"),
        ("matmul 1 1 1 --fix branch=streamk", "did you mean 'stream_k'"),
        ("matmul 1 1 1 --fix base_m", "NAME=VALUE"),
        ("matmul 1 1 1 --fix base_m=16 --fix base_m=32", "twice"),
        ("matmul 1 1 1 --set l1_byte=1", "did you mean 'l1_bytes'"),
        ("matmul 1 1 1 --set l2_rate=nan", "l2_rate"),
        ("matmul 1 1 1 --transb", "did you mean '--trans-b'"),
        ("matmul 1 1 1 --batch-a 2 --batch-b 3", "do not broadcast"),
        ("matmul 1 1 1 --batch 2 --batch-a 2", "either"),
        ("matmul 1 1 1 --dtype mxfp4 --chip 910B", "mxfp4"),
        ("matmul 1 1 1 --cores 33", "32 Cube cores"),
        ("matmul 1 1 1 --top 0", "top"),
        ("matmul 1 1 1 --time-limit soon", "time_limit"),
        ("matmul 1 1 1 --certificate missing/proof.json", "cannot write"),
        ("grouped 1 1 --rows 3,-1", "expert 1"),
        ("grouped 1 1 --experts 4", "--tokens"),
        ("verify missing.json", "cannot read"),
        ("matmol 1 1 1", "did you mean 'matmul'"),
    ],
)
def test_bad_input_gets_status_2_and_its_cause(run, line, cause):
    status, out, err = run(line)
    assert (status, out) == (2, "")
    assert cause in err
    assert err.count("\n") == 1


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_an_example_and_loads_nothing_heavy(command):
    done = python("-X", "importtime", "-m", "opt_model", command, "--help", stdout=subprocess.PIPE)
    assert done.returncode == 0
    assert f"  tileproof {command}" in done.stdout.partition("example:")[2]
    assert not [name for name in ("numpy", "ortools", "sympy", "scipy", "matplotlib") if name in done.stderr]


def test_version():
    assert python("-m", "opt_model", "--version", stdout=subprocess.PIPE).stdout == f"tileproof {__version__}\n"


def test_a_closed_pipe_is_quiet():
    reader, writer = os.pipe()
    os.close(reader)
    done = python("-m", "opt_model", "chips", stdout=writer)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, "")


def test_a_name_that_the_terminal_cannot_show_is_escaped(tmp_path):
    (profile := tmp_path / "board.toml").write_text('name = "昇腾"\nbase = "950"\n', encoding="utf-8")
    ascii_only = os.environ | {"PYTHONIOENCODING": "ascii"}
    done = python("-m", "opt_model", "chips", profile, stdout=subprocess.PIPE, env=ascii_only)
    assert (done.returncode, done.stderr) == (0, "")
    assert "\\u6607\\u817e" in done.stdout


def test_a_target_shows_its_loss(run):
    free = solve(Matmul(64, 64, 65536))
    limited = json.loads(run("matmul 64 64 65536 --target catlass --json")[1])
    assert limited["unrestricted_us"] == free.latency_us
    assert limited["target_loss"] == limited["cycles"] / free.cycles - 1 > 0
    assert f"a loss of {limited['target_loss']:.1%}" in run("matmul 64 64 65536 --target catlass")[1]
