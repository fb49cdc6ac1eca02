"""The manual's examples run, and its links lead somewhere."""

import json
import re
import shlex
from pathlib import Path

import pytest

from opt_model.cli.main import main

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCE = re.compile(r'^```(\w+)(?: title="([^"]+)")?\n(.*?)^```', re.MULTILINE | re.DOTALL)


def commands(block):
    """Each `$ ` line with its continuations, and the output shown under it."""
    for entry in re.split(r"^\$ ", block.replace("\\\n", " "), flags=re.MULTILINE)[1:]:
        line, _, shown = entry.partition("\n")
        yield shlex.split(line, comments=True), shown


@pytest.mark.parametrize("page", [page for page in PAGES if FENCE.search(page.read_text())], ids=lambda page: page.name)
def test_examples_run_and_print_what_the_page_shows(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    blocks, names = FENCE.findall(page.read_text()), {}
    for _, title, block in blocks:
        if title:
            Path(title).write_text(block)
    for language, _, block in blocks:
        if language == "python":
            exec(compile(block, page.name, "exec"), names)
        for words, shown in commands(block) if language == "console" else ():
            assert words[0] == "tileproof"
            arguments, saved_as = (words[1:-2], words[-1]) if words[-2] == ">" else (words[1:], None)
            capsys.readouterr()
            status = main(arguments)
            out, err = capsys.readouterr()
            assert status in (0, 1) or shown, err
            if saved_as:
                Path(saved_as).write_text(out)
            printed = [line.rstrip() for line in (out + err).splitlines()]
            assert not [line for line in shown.splitlines() if line.strip() not in ("", "...") and line not in printed]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)(?:#([^)]*))?\)", FENCE.sub("", page.read_text())):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


WINNER = re.compile(r"^\| `(\w+)=(\w+)` \| `([^`]+)` \| ([\d.]+) \|", re.MULTILINE)


def test_each_branch_tail_and_fold_wins_where_the_manual_says(capsys):
    rows = WINNER.findall((ROOT / "docs" / "matmul-model.md").read_text())
    assert len(rows) == 9
    for field, value, arguments, microseconds in rows:
        main(["matmul", *arguments.split(), "--json"])
        answer = json.loads(capsys.readouterr().out)
        assert (answer["plan"][field], f"{answer['latency_us']:.1f}") == (value, microseconds)
