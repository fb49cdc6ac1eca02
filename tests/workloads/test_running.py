import json
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest

import opt_model
from opt_model import Attention, InputError, Matmul, load_chip, solve
from opt_model.cli.main import main
from opt_model.workloads import runner as runner_module
from opt_model.workloads.batch import solve_workload
from opt_model.workloads.cluster import dask_executor
from opt_model.workloads.journal import Journal
from opt_model.workloads.runner import Runner
from tests.workloads.files import text_file

PROBLEMS = [Matmul(100 * size, 64, 96) for size in range(1, 5)] + [Attention(64, heads=2, seq_q=256)]
SHAPES = "m,n,k\n" + "".join(f"{40 * size},700,900\n" for size in range(1, 41))


def test_a_chip_may_be_given_by_name():
    assert solve_workload(PROBLEMS[:1], "910B").results[0].result == solve(PROBLEMS[0], load_chip("910B"))


def test_each_distinct_problem_is_solved_once_and_as_it_would_be_alone(monkeypatch):
    solved_problems = []
    monkeypatch.setattr(
        opt_model,
        "solve",
        lambda problem, *a, **k: solved_problems.append(problem) or solve(problem, *a, **k),
        raising=False,
    )
    with ThreadPoolExecutor(2) as executor:
        solved = solve_workload(PROBLEMS * 2, executor=executor)
    assert len(solved_problems) == len(PROBLEMS)
    assert [(each.result, each.entry.count) for each in solved.results] == [(solve(each), 2) for each in PROBLEMS]


def test_a_pin_holds_where_the_plan_has_that_field():
    matmul, attention = solve_workload(PROBLEMS[-2:], fix={"base_m": 48, "block_m": 32}).results
    assert (matmul.result.plan.base_m, attention.result.plan.block_m) == (48, 32)
    with pytest.raises(InputError, match="did you mean 'base_m'"):
        solve_workload(PROBLEMS, fix={"basem": 48})


def test_a_problem_that_the_chip_cannot_run_is_skipped():
    solved = solve_workload([PROBLEMS[0], replace(PROBLEMS[0], dtype="fp8", b_dtype="")], load_chip("910B"))
    assert len(solved.results) == 1 and "fp8" in solved.skipped[0].reason


def interrupted_after_three(path):
    def stop(stage, done, total):
        if done == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), Journal(path).until_done() as journal:
        solve_workload(PROBLEMS, runner=Runner(journal=journal, progress=stop))


def resumed(path, chip=None, **options):
    with Journal(path).until_done() as journal:
        runner = Runner(journal=journal)
        assert solve_workload(PROBLEMS, chip, runner=runner, **options) == solve_workload(PROBLEMS, chip, **options)
    assert not path.exists()
    return runner.resumed


def test_a_run_goes_on_only_if_nothing_has_changed(tmp_path, monkeypatch):
    path = tmp_path / "journal"
    for options, expected in (({}, 3), ({"chip": load_chip(l2_rate=50)}, 0), ({"fix": {"base_n": 16}}, 0)):
        interrupted_after_three(path)
        assert resumed(path, **options) == expected
    interrupted_after_three(path)
    monkeypatch.setattr(runner_module, "model_fingerprint", lambda: "another model")
    assert resumed(path) == 0


def test_torn_and_damaged_lines_are_solved_again(tmp_path):
    interrupted_after_three(path := tmp_path / "journal")
    path.write_bytes(path.read_bytes().replace(b'"cycles":', b'"cycles":1', 1)[:-20])
    assert resumed(path) == 1


def test_another_file_is_never_taken_for_a_journal(tmp_path):
    with pytest.raises(InputError, match="not a journal"):
        Journal(path := text_file(tmp_path, SHAPES))
    assert path.read_text() == SHAPES


def killed_once(marker):
    """A task that kills its worker the first time. It is built from the standard library, so any worker can load it."""
    script = f'[ -e "{marker}" ] || {{ touch "{marker}"; kill -9 $PPID; }}; printf survived'
    return partial(subprocess.check_output, script, shell=True)


def tasks_around(work):
    return [(i, work if i == 3 else partial(bytes, f"task {i}", "ascii")) for i in range(6)]


def test_a_killed_worker_costs_no_answer(tmp_path):
    answers = Runner(jobs=2).run("test", None, tasks_around(killed_once(tmp_path / "killed")))
    assert answers == [b"task 0", b"task 1", b"task 2", b"survived", b"task 4", b"task 5"]
    assert (tmp_path / "killed").exists()


def test_workers_that_always_die_end_the_run():
    with pytest.raises(InputError, match="keep dying"):
        Runner(jobs=2).run("test", None, [(i, partial(os._exit, 1)) for i in range(2)])


def test_a_killed_command_leaves_the_old_output_and_goes_on(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("XDG_STATE_HOME", str(state := tmp_path / "state"))
    shapes, output = text_file(tmp_path, SHAPES), text_file(tmp_path, "old", "plans.json")
    command = ["workload", str(shapes), "--output", str(output)]
    process = subprocess.Popen([sys.executable, "-m", "opt_model", *command], cwd=Path(opt_model.__file__).parents[1])
    while process.poll() is None and sum(path.read_bytes().count(b"\n") for path in state.rglob("*.journal")) < 4:
        time.sleep(0.005)
    process.kill()
    assert process.wait() == -signal.SIGKILL
    assert output.read_text() == "old"
    assert main([*command, "--jobs", "2"]) == 0
    assert "resumed with" in capsys.readouterr().err
    assert [each["problem"]["m"] for each in json.loads(output.read_text())["results"]] == list(range(40, 1601, 40))
    assert {path.name for path in tmp_path.rglob("*") if path.is_file()} == {"shapes.csv", "plans.json"}


def test_a_dask_cluster_gives_the_same_answers_and_survives_a_worker(tmp_path, capsys):
    distributed = pytest.importorskip("distributed")
    shapes = text_file(tmp_path, SHAPES[:50].rpartition("\n")[0])
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "local_directory": tmp_path}
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, scheduler_kwargs={"dashboard": False}, **loopback
    ) as cluster:
        assert main(["workload", str(shapes), "--json", "--scheduler", cluster.scheduler_address]) == 0
        remote = capsys.readouterr().out
        with dask_executor(cluster.scheduler_address) as executor:
            assert (
                Runner(executor=executor).run("test", None, tasks_around(killed_once(tmp_path / "killed")))[3]
                == b"survived"
            )
    assert main(["workload", str(shapes), "--json"]) == 0
    assert remote == capsys.readouterr().out


def test_losing_the_scheduler_ends_the_run_with_a_message(monkeypatch):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setattr("opt_model.workloads.cluster._CONNECT_SECONDS", 2)
    with distributed.LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster:
        said = []
        with dask_executor(cluster.scheduler_address, said.append) as executor:
            waiting = executor.submit(bytes)
            cluster.close()
            assert "lost its scheduler" in str(waiting.exception(timeout=60))
    assert "no workers yet" in said[0]
