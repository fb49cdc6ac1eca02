"""`tileproof audit`, and users' claims files."""

import json
import subprocess
import sys

import pytest

from derivations import audit, isolation
from derivations.auditing import judged
from derivations.sheet import read_sheet
from opt_model import InputError, load_chip
from opt_model.cli.main import main
from tests.derivations.claims import verdict_on, write_claims

XY = "[variables]\nx = {}\ny = {}\n"


def test_a_wrong_published_claim_is_still_an_answer(capsys):
    assert main(["audit", "BMM.streamk", "--json"]) == 0
    answer = json.loads(capsys.readouterr().out)
    assert [claim["verdict"] for claim in answer["claims"]] == ["wrong", "holds", "wrong"]
    assert answer["claims"][0].items() >= {"id": "bmm.streamk.const_1690", "stated": "1690", "derived": 168.96}.items()


def test_a_derivation_in_markdown(capsys):
    assert main(["audit", "attn.m_bound_formula", "--markdown"]) == 0
    assert r"= \frac{512\,\mathit{cube\_k\_fp16}}{\mathit{Mix\_bw}}$$" in capsys.readouterr().out


def test_a_misspelt_id_gets_the_nearest(capsys):
    assert main(["audit", "attn.hit_m129"]) == 2
    assert "did you mean 'attn.hit_m128'" in capsys.readouterr().err


def test_other_commands_do_not_import_sympy():
    code = "import sys; from opt_model.cli.main import main; main('matmul 64 64 64 --compare'.split()); "
    subprocess.run([sys.executable, "-c", code + "sys.exit('sympy' in sys.modules)"], check=True, capture_output=True)


def test_exit_status_guards_a_file(tmp_path, capsys):
    claims = [
        {"id": "right", "says": "<b>$x$ | y</b>", "value": "l2_rate * cores", "stated": 3200},
        {"id": "open", "holds": "1 / (x - 1)**2 > 0"},
    ]
    path = write_claims(tmp_path / "note.toml", *claims, head=XY)
    assert main(["audit", "--claims", path]) == 0
    assert main(["audit", "--claims", path, "--strict"]) == 1
    assert main(["audit", "--claims", path, "right", "--chip", "910B", "--markdown"]) == 1
    assert r"\<b\>\$x\$ \| y\</b\>" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("value", "stated", "verdict"),
    [
        ("1 / 8", 0.125, "holds"),
        ("2 / 3", "0.67", "holds_after_rounding"),
        ("2 / 3", "0.66", "holds_after_rounding"),
        ("2 / 3", "0.660", "wrong"),
        ("-2 / 3", "-0.67", "holds_after_rounding"),
        ("2 / 3", "-0.67", "wrong"),
        ("0.01", "1", "wrong"),
        ("0.9", "0", "wrong"),
        ("101", "102", "wrong"),
        ("8388608", "8.39M", "holds_after_rounding"),
        ("sqrt(2)", "about 1.41 times", "holds_after_rounding"),
        ("4 / 3", "8 / 6", "holds"),
    ],
)
def test_rounding(value, stated, verdict):
    assert verdict_on(value=value, stated=stated).verdict == verdict


DOUBLING = "[define]\na0 = 'x + 2'\n" + "".join(f"a{i + 1} = 'a{i} * (a{i} + 1)'\n" for i in range(40))
SQUARING = "[define]\na0 = 3\n" + "".join(f"a{i + 1} = 'a{i} ** 16'\n" for i in range(40))


@pytest.mark.parametrize(
    ("head", "claim", "cause"),
    [
        ("", {"holds": "__import__('os').getpid() > 0"}, "not allowed"),
        ("", {"holds": "l2_rat > 0"}, "did you mean 'l2_rate'"),
        ("", {"hold": "1 > 0"}, "did you mean 'holds'"),
        ("", {"holds": "1 + 1"}, "must be a comparison"),
        ("", {"holds": "(1 < 2) + 1 > 0"}, "where a number is needed"),
        ("", {"holds": "1 / 0 > 0"}, "divides by zero"),
        ("", {"holds": "launch_us > 0"}, "nominal rates"),
        ("", {"holds": "1 > 0", "says": "\x1b[2J"}, "printable"),
        ("", {"value": "1"}, "both value and stated"),
        ("", {"value": "16384", "stated": "16,384"}, "without separators"),
        ("", {"value": "2", "stated": "<3"}, "is a bound"),
        ("", {"value": "1", "stated": "1e999"}, "over the limit"),
        ("format = 2", {"holds": "1 > 0"}, "format 2 is unknown"),
        ("[chip]\nbase = 'mine.toml'", {"holds": "1 > 0"}, "name of a SoC"),
        ("[chip]\ncores = -1", {"holds": "1 > 0"}, "at least 1"),
        ("[variables]\ncores = {}", {"holds": "1 > 0"}, "is taken"),
        ("[variables]\nx = { least = 2, most = 1 }", {"holds": "1 > 0"}, "has no value"),
        ("[define]\na = 'b'\nb = 'a'", {"holds": "1 > 0"}, "defined above"),
        (XY, {"value": "solve(max(x, 1) == 2, x)", "stated": 2}, "cannot solve"),
        (XY, {"value": "solve((x - 1) * (x - 2) == 0, x)", "stated": 2}, "2 solutions"),
        (XY, {"holds": "at(x > 0, x, y - 5)"}, "may not be"),
        (XY + DOUBLING, {"holds": "a40 > 0"}, "over the limit"),
        (XY + SQUARING, {"holds": "a40 > 0"}, "over the limit"),
    ],
)
def test_bad_files_name_the_cause(tmp_path, head, claim, cause):
    with pytest.raises(InputError, match=cause):
        sheet = read_sheet(write_claims(tmp_path / "note.toml", {"id": "c"} | claim, head=head))
        judged(sheet, sheet.claim, load_chip())


def test_an_error_in_the_worker_names_the_file_and_the_claim(tmp_path, capsys):
    assert main(["audit", "--claims", write_claims(tmp_path / "note.toml", {"id": "c", "holds": "q > 0"})]) == 2
    out, err = capsys.readouterr()
    assert not out
    assert "note.toml: claim c: holds: unknown name 'q'" in err


def test_a_claim_that_outruns_its_limit_is_unsettled_and_the_next_is_judged(tmp_path, monkeypatch):
    monkeypatch.setattr(isolation, "CLAIM_SECONDS", 2.0)
    names = "abcdefghijkl"
    costly = {"id": "costly", "holds": f"({'+'.join(names)})**16 == ({'+'.join(names)} + 1)**16"}
    head = "[variables]\n" + "".join(f"{name} = {{}}\n" for name in names)
    path = write_claims(tmp_path / "note.toml", costly, {"id": "next", "holds": "1 > 2"}, head=head)
    assert [finding.verdict for finding in audit(claims=path)] == ["unsettled", "wrong"]
