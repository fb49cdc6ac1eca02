import json
import shlex

import pytest

from opt_model import Attention, solve
from opt_model.cli.main import main


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(command, status=0):
        assert main(shlex.split(command)) == status
        captured = capsys.readouterr()
        return json.loads(captured.out) if "--json" in command else captured.err if status == 2 else captured.out

    return run


def test_the_command_gives_what_python_gives(run):
    flags = (
        "--heads 8 --kv-heads 2 --seq-q 1,40 --seq-kv 900,300 --window 200 -1 --causal --page-size 32 --kv-dtype int8"
    )
    fields = {"heads": 8, "kv_heads": 2, "seq_q": [1, 40], "seq_kv": [900, 300], "window": (200, -1), "causal": True}
    result = solve(Attention(80, **fields, page_size=32, kv_dtype="int8"), top=3)
    assert run(f"attention --head-dim 80 {flags} --top 3 --certificate proof.json --json") == result.to_dict()
    assert len({(each.plan.block_m, each.plan.block_n) for each in result.top}) == 3
    assert "verified" in run("verify proof.json")


@pytest.mark.parametrize(
    "flags", ["--head-dim 320", "--head-dim 576 --v-dim 512 --shared-kv", "--head-dim 96 --chip A2"]
)
def test_an_exported_design_gives_the_same_plan(run, tmp_path, flags):
    (tmp_path / "design.toml").write_text(run(f"attention {flags} --export layout"))
    designed, read = (run(f"attention {flags} --json {more}") for more in ("", "--buffer-layout design.toml"))
    assert (read["cycles"], read["buffers"]) == (designed["cycles"], designed["buffers"])
    assert read["plan"] | {"buffer_layout": "auto"} == designed["plan"]


def test_a_block_that_does_not_fit(run):
    text = run("attention --head-dim 256 --buffer-layout published-separate --fix block_m=128,block_n=128", 1)
    assert all(part in text for part in ("UB is over by 64,768 B", "block_m=96 block_n=128", "share their slots"))


def test_the_grid_marks_exactly_the_feasible_blocks(run):
    command = "region --head-dim 256 --buffer-layout published-shared"
    answer, rows = run(command + " --json"), [line.split() for line in run(command).splitlines()]
    grid = {int(row[0]): [cell for cell in row[1:] if len(cell) == 1] for row in rows if len(row) > 25}
    marked = {(m, 16 * j): cell for m, cells in grid.items() for j, cell in enumerate(cells, 1) if cell != "."}
    assert [list(block) for block in marked] == answer["feasible"]
    assert marked[tuple(answer["optimum"])] == "*"
    assert all(marked[m, n] in "#*" for m, n in answer["cube_bound"])


def test_a_sweep_shows_where_a_layout_stops(run):
    command = "region --head-dim 128:384:64 --buffer-layout vendor-nd"
    assert "(128, 128) does not fit at head dim 320 to 384" in run(command + " --plot sweep.png")
    assert [len(each["feasible"]) for each in run(command + " --json")["sweep"][:3]] == [68] * 3


def test_an_empty_region_says_why(run):
    assert "mla_only" in run("region --head-dim 128 --buffer-layout vendor-mla --plot none.png", 1)


@pytest.mark.parametrize(
    ("command", "labels"),
    [
        ("region --head-dim 320 --buffer-layout vendor-nd", ["ub_capacity", "kv_slot", "optimum for"]),
        ("attention --head-dim 256", ["ub_capacity", "Cube-bound"]),
        ("fit linear-attention", ["ub_capacity", "the largest BT * BV"]),
    ],
)
def test_a_plot_names_the_boundaries(run, tmp_path, command, labels):
    run(f"{command} --plot figure.svg")
    assert all(label in (tmp_path / "figure.svg").read_text() for label in labels)


def test_fit_gives_bits_and_an_example_can_be_copied(run, tmp_path):
    assert "UB is over by 233,600 B (1,868,800 bits)" in run("fit rms-norm --param dim=7168 --fix rows=4", 1)
    (tmp_path / "mine.toml").write_text(run("fit rms-norm --param dim=512 --export layout"))
    assert "optimal: rows=30" in run("fit mine.toml --certificate proof.json")
    assert "verified" in run("verify proof.json")


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("attention --head-dim 0", "head_dim must be at least 1"),
        ("attention --head-dim 64 --heads 6 --kv-heads 4", "must divide"),
        ("attention --head-dim 64 --export layot", "did you mean 'layout'"),
        ("attention --head-dim 64 --plot x.gif", "must end in"),
        ("region --head-dim 64 --buffer-layout gone.toml", "cannot read gone.toml"),
        ("region --head-dim 128:64", "at least 128"),
        ("region --head-dim 1:9999:1", "over the limit"),
        ("fit rms-norm --plot x.png", "two variables"),
        ("fit vendor-nd", "tileproof attention"),
    ],
)
def test_bad_input(run, tmp_path, command, cause):
    assert cause in run(command, 2)
    assert not list(tmp_path.iterdir())
