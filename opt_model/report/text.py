"""A result on one screen."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict
from textwrap import fill
from typing import Any

from opt_model.report.lines import columns, paragraphs, side_by_side
from opt_model.result import Baseline, Result

WIDTH = 100
_BAR_CELLS = 16
_PIPE_NAMES = {"mte1": "MTE1", "mte2": "MTE2", "mte3": "MTE3"}
_BRIEF_FIELDS = ("branch", "base_m", "base_n", "base_k", "l1_k", "block_m", "block_n", "buffer_layout")
_BRIEF_UNLESS = {"fold": "none", "split_k": 1, "split_kv": 1, "tail": "none", "resident": "none"}


def render(result: Result) -> str:
    title, *operands = result.problem.describe()
    sections = [[f"{title} on {result.chip.name} ({result.chip.cores} cores)", *operands]]
    if result.plan is None:
        sections += [_conflict(result), _buffers(result), result.advice.lines() if result.advice else []]
    else:
        sections += [_verdict(result), _plan(result), side_by_side(_pipes(result), _buffers(result))]
    if result.top:
        sections.append(_top(result))
    if result.baselines:
        sections.append(
            ["Baselines, costed by this model", *(_baseline(*each, result) for each in result.baselines.items())]
        )
    return paragraphs(*sections)


def _verdict(result: Result) -> list[str]:
    assert result.latency_us is not None
    if result.status == "optimal":
        scope = " under the pins" * bool(result.pins) + f" for {result.target}" * bool(result.target)
        proof = f"proved: no plan in the model is faster{scope}"
    else:
        proof = f"stopped early; proved gap {result.gap:.2%}: no plan is under {result.lower_bound_cycles:,} cycles"
    ratio = result.latency_us / result.floor_us
    distance = f"{ratio - 1:.1%} above" if ratio < 2 else f"{ratio:,.1f} times"
    return [
        f"{result.status}: {result.latency_us:,.2f} us predicted ({result.cycles:,} cycles), "
        f"{distance} the floor of {result.floor_us:,.2f} us",
        f"  {proof}",
        *([f"  {loss}"] if (loss := target_loss(result)) else []),
        f"  {result.accuracy.line}",
    ]


def target_loss(result: Result) -> str:
    if result.unrestricted is None or result.target_loss is None:
        return ""
    return f"a loss of {result.target_loss:.1%} against the unrestricted {result.unrestricted.latency_us:.2f} us"


def _plan(result: Result) -> list[str]:
    entries = [f"{name}={value}" + "*" * (name in result.pins) for name, value in asdict(result.plan).items()]
    return [_wrapped("Plan  ", [*entries, "(*fixed)"] if result.pins else entries)]


def _wrapped(label: str, words: Iterable[str]) -> str:
    indent = " " * len(label)
    return fill(" ".join(words), WIDTH, initial_indent=label, subsequent_indent=indent, break_on_hyphens=False)


def _bar(share: float) -> str:
    cells = min(_BAR_CELLS, max(round(share * _BAR_CELLS), share > 0))
    return "#" * cells + "." * (_BAR_CELLS - cells)


def _pipes(result: Result) -> list[str]:
    assert result.latency_us is not None
    rows = [
        (
            _PIPE_NAMES.get(name, name.capitalize()),
            f"{us:,.2f}",
            _bar(us / result.latency_us),
            "< slowest" * (name == result.bound),
        )
        for name, us in result.pipes_us.items()
    ]
    exposed_us = result.latency_us - max(result.pipes_us.values(), default=0)
    rows.append(("+ exposed", f"{exposed_us:,.2f}", "launch and ramps", ""))
    return columns([("Pipeline", "us", "", ""), *rows], "<><<")


def _buffers(result: Result) -> list[str]:
    rows = [
        (name.upper(), f"{each.used:,}", f"{each.capacity:,}", f"{each.used / max(1, each.capacity):.0%}")
        for name, each in result.buffers.items()
    ]
    used = "least B" if result.plan is None else "used B"
    return columns([("Buffer", used, "of", "full"), *rows], "<>>>") if rows else []


def _conflict(result: Result) -> list[str]:
    pins = [f"{name}={value}" for name, value in result.pins.items()]
    heading = _wrapped("infeasible: ", ["no legal plan", *["has"] * bool(pins), *pins])
    return [heading, *(f"  {each.message} [{each.name}]" for each in result.conflict)]


def _brief(plan: Mapping[str, Any]) -> str:
    shown = [name for name, value in plan.items() if name in _BRIEF_FIELDS or _BRIEF_UNLESS.get(name, value) != value]
    return " ".join(f"{name}={plan[name]}" for name in shown)


def _top(result: Result) -> list[str]:
    rows = [
        (
            str(rank),
            f"{entry.latency_us:,.2f}",
            f"+{(entry.cycles or 0) / (result.cycles or 1) - 1:.2%}",
            _brief(asdict(entry.plan)),
        )
        for rank, entry in enumerate(result.top, 1)
    ]
    return columns([("Top", "us", "slower", "plan"), *rows], "<>><")


def _baseline(name: str, baseline: Baseline, result: Result) -> str:
    parts = [] if baseline.plan is None else [_brief(baseline.plan)]
    if baseline.latency_us is not None:
        gain = "" if result.latency_us is None else f", {baseline.latency_us / result.latency_us:.2f}x our time"
        parts.insert(0, f"{baseline.latency_us:,.2f} us predicted{gain}:")
    if baseline.reason:
        parts.append(f"({baseline.reason})" if parts else f"no plan: {baseline.reason}")
    return _wrapped(f"  {name:<10} ", parts)
