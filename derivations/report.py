"""Findings as text for a terminal, and as Markdown with LaTeX."""

import re
import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import TYPE_CHECKING

from derivations.finding import VERDICTS, Finding, Value, number_text
from opt_model.report.lines import columns

if TYPE_CHECKING:
    from derivations.crossings import Crossing, Side

_WIDTH = 120


def tally(findings: Sequence[Finding]) -> dict[str, int]:
    counts = Counter(finding.verdict for finding in findings)
    return {verdict: counts[verdict] for verdict in VERDICTS}


def _value_text(value: Value, unit: str) -> str:
    if value is None:
        return "none"
    if isinstance(value, str):
        return value
    return " / ".join(map(number_text, value if isinstance(value, list) else [value])) + f" {unit}".rstrip()


def _values(finding: Finding) -> tuple[str, str, str]:
    """Stated, right and on the chip."""
    bare = re.fullmatch(r"[-~<>\d. /]+", finding.stated)
    stated = f"{finding.stated} {finding.unit}".rstrip() if bare else finding.stated
    return stated, _value_text(finding.derived, finding.unit), _value_text(finding.on_chip, finding.unit)


def _documents(findings: Sequence[Finding]) -> Iterator[tuple[str, list[Finding]]]:
    return ((title, list(group)) for title, group in groupby(findings, key=lambda finding: finding.document))


def _summary_rows(findings: Sequence[Finding]) -> list[list[str]]:
    groups = list(_documents(findings))
    groups += [("All", list(findings))] * (len(groups) > 1)
    rows = [[title, str(len(group)), *map(str, tally(group).values())] for title, group in groups]
    return [["", "claims", *VERDICTS], *rows]


def _wrapped(text: str, indent: int) -> list[str]:
    return textwrap.wrap(
        text, _WIDTH, initial_indent=" " * indent, subsequent_indent=" " * (indent + 2), break_on_hyphens=False
    )


def overview_text(findings: Sequence[Finding], chip_name: str) -> str:
    """A summary, then two lines for each claim."""
    lines = columns(_summary_rows(findings), "<" + ">" * (1 + len(VERDICTS)))
    for title, group in _documents(findings):
        lines += ["", title]
        for finding, start in zip(group, columns([(f.verdict, f.id, "|") for f in group], "<<<"), strict=True):
            stated, right, on_chip = _values(finding)
            chip_part = f"; on {chip_name}: {on_chip}" if on_chip != right else ""
            lines += [
                f"  {start[:-1]}stated: {stated}; right: {right}{chip_part}",
                f"      {finding.says}. {finding.reason}",
            ]
    return "\n".join([*lines, "", "`tileproof audit ID` shows a claim's derivation."])


def _place(finding: Finding) -> str:
    return finding.document + (f", section {finding.section}" if finding.section else "")


def _facts(finding: Finding, chip_name: str) -> list[tuple[str, str]]:
    facts = list(zip(("Stated", "Right", f"On {chip_name}"), _values(finding), strict=True))
    general = [("In general", finding.formula)] * (
        finding.formula not in ("", facts[1][1]) and len(finding.formula) < _WIDTH
    )
    return [("Verdict", finding.verdict), *facts, *general]


def derivation_text(finding: Finding, chip_name: str) -> str:
    lines = [f"{finding.id} ({_place(finding)})", *_wrapped(finding.says, 0), ""]
    lines += [f"  {line}" for line in columns(_facts(finding, chip_name), "<<")] + _wrapped(finding.reason, 2)
    if finding.assumptions:
        lines += ["", "Assumptions", *(line for each in finding.assumptions for line in _wrapped(f"- {each}", 2))]
    lines += ["", "Derivation"] * bool(finding.steps)
    for number, step in enumerate(finding.steps, 1):
        adds_nothing = step.label.replace(" ", "").endswith(step.text.replace(" ", ""))
        lines += _wrapped(f"{number:>2}. {step.label}", 1) + ([] if adds_nothing else _wrapped(step.text, 7))
    return "\n".join(lines)


def _literal(text: str) -> str:
    """A claims file's text stays text in Markdown."""
    return re.sub(r"[\\`*\[\]<>|$&#~!]|(?<!\w)_|_(?!\w)|^[-+]", r"\\\g<0>", text)


def _table(rows: Sequence[Sequence[str]]) -> list[str]:
    lines = ["| " + " | ".join(map(_literal, row)) + " |" for row in rows]
    return [lines[0], "|" + "---|" * len(rows[0]), *lines[1:]]


def overview_markdown(findings: Sequence[Finding], chip_name: str) -> str:
    """The summary, then for each document the claims that do not hold as stated, and the ids of the others."""
    lines = [
        "# Errata",
        "",
        "`tileproof audit --markdown` writes this page. *Right* uses each document's own constants,",
    ]
    lines += [
        f"and *On chip* the nominal rates of {_literal(chip_name)}. `tileproof audit ID` shows a claim's derivation."
    ]
    lines += ["", *_table(_summary_rows(findings))]
    for title, group in _documents(findings):
        lines += ["", f"## {_literal(title)}"]
        for verdict in ("wrong", "holds_only_if", "unsettled", "holds_after_rounding"):
            rows = [(f.id, f.section, f.says, *_values(f), f.reason) for f in group if f.verdict == verdict]
            header = ("Id", "Section", "Claim", "Stated", "Right", "On chip", "Reason")
            lines += ["", f"### {verdict.replace('_', ' ').capitalize()}", "", *_table([header, *rows])] * bool(rows)
        if sound := [_literal(finding.id) for finding in group if finding.verdict == "holds"]:
            lines += ["", "### Holds", "", ", ".join(sound)]
    return "\n".join(lines)


def derivation_markdown(finding: Finding, chip_name: str) -> str:
    lines = [f"## {_literal(finding.id)}", "", f"{_literal(finding.says)} ({_literal(_place(finding))}).", ""]
    lines += [*_table(list(zip(*_facts(finding, chip_name), strict=True))), "", _literal(finding.reason)]
    if finding.assumptions:
        lines += ["", "### Assumptions", "", *(f"- {_literal(each)}" for each in finding.assumptions)]
    lines += ["", "### Derivation"] * bool(finding.steps)
    for number, step in enumerate(finding.steps, 1):
        lines += ["", f"**{number}.** {_literal(step.label)}"]
        lines += ["", f"$${step.latex}$$" if step.latex else _literal(step.text)] * bool(step.text)
    return "\n".join(lines)


def crossings_table(crossings: Sequence["Crossing"], chip_name: str, markdown: bool = False) -> str:
    def cells(side: "Side | None", derived: float) -> tuple[str, str]:
        if side is None:
            return "not reached", ""
        moved = f"{side.value:.4g} ({side.value / derived - 1:+.0%})"
        return moved, f"{side.slowest_before or 'none'}, {side.slowest_from}"

    rows = [["Threshold", "Quantity", "Derived", "Nominal rates", "Slowest", "Fitted profile", "Slowest"]]
    for each in crossings:
        sides = (*cells(each.nominal, each.derived), *cells(each.fitted, each.derived))
        rows.append([each.id, each.quantity, f"{each.derived:.4g}", *sides])
    if markdown:
        return "\n".join(_table(rows))
    title = (
        f"Where the Cube overtakes its rival in real solves on {chip_name}, with the slowest pipeline on either side"
    )
    return "\n".join([title, "", *columns(rows, "<<>><><")])
