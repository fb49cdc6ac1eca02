"""A solved workload or kernel set as a table or as CSV."""

import csv
import io
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from opt_model.hardware.catalogue import chip_names, load_chip
from opt_model.problem import Problem
from opt_model.report.lines import columns, paragraphs, printable
from opt_model.result import Result
from opt_model.workloads.batch import Solved, WorkloadResult

if TYPE_CHECKING:
    from opt_model.workloads.kernels import KernelSet

_LISTED = 12  # rows or operators named in one line
_NAME_WIDTH = 60
_FIGURES = ("status", "cycles", "latency_us", "total_us", "floor_us", "bound")
_OPTIONAL_FIGURES = (
    "measured_us",
    "measured_total_us",
    "saving_us",
    "unrestricted_us",
    "target_loss",
    "kernel",
    "own_us",
)


def render(solved: WorkloadResult) -> str:
    measured = any(each.entry.measured_us is not None for each in solved.results)
    table = [
        (
            shape_label(each.result.problem),
            f"{each.entry.count:,}",
            _us(each.result.latency_us),
            *([_us(each.entry.measured_us), _us(each.saving_us)] if measured else [_us(each.total_us)]),
            *[_percent(each.result.target_loss)] * bool(solved.target),
            each.result.bound or "",
            _plan_label(each.result),
            _name(each),
        )
        for each in solved.results
    ]
    figures = ["count", "predicted us", *(["measured us", "to save us"] if measured else ["total us"])]
    figures += [f"{solved.target} loss"] * bool(solved.target)
    titles = ("shape", *figures, "bound", "plan", "name" * any(row[-1] for row in table))
    lines = columns([titles, *table], "<" + ">" * len(figures) + "<<<")
    return paragraphs([heading(solved)], lines, remarks(solved)) + "\n"


def render_kernels(chosen: "KernelSet") -> str:
    own, shapes = chosen.own, Counter(map(chosen.kernel_of, chosen.assigned.results))
    losses = [
        (str(each.count), _us(chosen.total_us(each)), _percent(chosen.loss(each)), "" if each.kernels else "too few")
        for each in chosen.choices
    ]
    losses = [("kernels", "total us", "loss", ""), *losses, ("one per shape", _us(own.total_us), "", "")]
    kernels = [(str(i), *map(str, tile), str(shapes[i])) for i, tile in enumerate(chosen.kernels)]
    rows = [
        (
            shape_label(each.result.problem),
            f"{each.entry.count:,}",
            str(chosen.kernel_of(each)),
            _us(each.result.latency_us),
            _percent((each.result.cycles or 0) / (alone.result.cycles or 1) - 1),
            _plan_label(each.result),
            _name(each),
        )
        for each, alone in zip(chosen.assigned.results, own.results, strict=False)
    ]
    titles = ("shape", "count", "kernel", "predicted us", "loss", "plan", "name" * any(row[-1] for row in rows))
    sections = [
        columns([("kernel", *chosen.fields, "shapes"), *kernels], ">" * (len(chosen.fields) + 2)),
        columns([titles, *rows], "<>>>><<"),
    ]
    verdict = sections if kernels else [[f"infeasible: no {len(chosen.choices)} of the candidates can run every shape"]]
    opening = [heading(chosen.assigned if kernels else own), chosen.scope]
    return paragraphs(opening, columns(losses, ">>><"), *verdict, remarks(own)) + "\n"


def heading(solved: WorkloadResult) -> str:
    calls = sum(each.entry.count for each in solved.results)
    statuses = Counter(each.result.status for each in solved.results)
    text = f"{_counted(len(solved.results), 'distinct problem')} in {_counted(calls, 'call')}"
    text += f" on {solved.chip.name} ({solved.chip.cores} cores)" + f" for {solved.target}" * bool(solved.target)
    text += f": {', '.join(f'{n:,} {name}' for name, n in statuses.items())}; {_us(solved.total_us)} us predicted"
    measured_us = sum(each.entry.measured_total_us or 0 for each in solved.results)
    return text + f", {_us(measured_us)} us measured" * bool(measured_us)


def remarks(solved: WorkloadResult) -> list[str]:
    """What was assumed, and what was left out."""
    workload = solved.workload
    lines = [*_device_warning(solved), *workload.notes]
    assumed: dict[str, list[int | None]] = {}
    for each in solved.results:
        for assumption in each.entry.assumed:
            assumed.setdefault(assumption, []).extend(each.entry.rows)
        if conflict := each.result.conflict:
            lines.append(f"Infeasible, {each.entry.label}: {'; '.join(part.message for part in conflict)}")
    lines += [f"Assumed{_in_rows(rows)}: {assumption}." for assumption, rows in assumed.items()]
    if others := workload.other_operators:
        kinds = _some([f"{kind[:_NAME_WIDTH]} x{calls:,}" for kind, calls in others.items()])
        lines.append(f"Not modelled: {_counted(sum(others.values()), 'call')} of other operators ({kinds}).")
    skipped: dict[str, list[int | None]] = {}
    for row, reason in solved.skipped:
        skipped.setdefault(reason, []).append(row)
    lines += [f"Skipped{_in_rows(rows, ' ')}: {reason}" for reason, rows in skipped.items()]
    if skipped and workload.kind == "config":
        lines.append("--dtype T reads the model in another dtype, without its quantisation.")
    return [printable(line) for line in lines]


def _device_warning(solved: WorkloadResult) -> list[str]:
    device, chip = solved.workload.device, solved.chip
    if device is None:
        known = any(each.entry.measured_us is not None for each in solved.results)
        return [f"The savings hold only if the profile was recorded on a {chip.name}; see --chip."] * known
    if device.matches(chip):
        return []
    alike = [each for each in map(load_chip, chip_names()) if each.cores == device.cores]
    exact = [each.name for each in alike if device.matches(each)]
    advice = f"Give --chip, one of {_some(exact or [each.name for each in alike])}"
    advice += f", and --set clock_mhz={device.clock_mhz} if it is one of them" * (not exact)
    recorded = f"the profile was recorded on {device.cores} cores at {device.clock_mhz} MHz"
    return [f"Warning: {recorded}, so its times do not compare with {chip.name}'s." + f" {advice}." * bool(alike)]


def shape_label(problem: Problem) -> str:
    """The problem in a few words."""
    given = problem.to_dict()
    if problem.operator == "attention":
        return f"{problem.describe()[0]} {given['dtype']}"
    rows = given.get("rows")
    words = [f"{sum(rows) if rows else given['m']}x{given['n']}x{given['k']}"]
    batches = given.get("batch_a", 1), given.get("batch_b", 1)
    words += [f"experts={len(rows)}"] if rows else [f"batch={batches[0]},{batches[1]}"] * (batches != (1, 1))
    words.append("/".join(dict.fromkeys((given["dtype"], given["b_dtype"]))))
    words += [word for name, word in (("trans_a", "At"), ("trans_b", "Bt"), ("bias", "bias")) if given[name]]
    return " ".join(words + ["NZ"] * (given["b_format"] == "nz"))


def _plan_label(result: Result) -> str:
    plan = result.plan
    if plan is None:
        return "infeasible"
    if result.problem.operator == "attention":
        return f"{plan.block_m}x{plan.block_n}" + f" split_kv={plan.split_kv}" * bool(plan.split_kv > 1)
    usual = {"split_k": 1, "fold": "none", "tail": "none", "resident": "none"}
    unusual = [f"{name}={getattr(plan, name)}" for name, value in usual.items() if getattr(plan, name) != value]
    return " ".join([f"{plan.branch} {plan.base_m}x{plan.base_n}x{plan.base_k} l1_k={plan.l1_k}", *unusual])


def as_csv(results: Sequence[dict[str, Any]]) -> str:
    """A row for each of the JSON's `results`. The problem's columns are those that a shape list takes."""
    parts = [(result["problem"], result["plan"] or {}) for result in results]
    problem_columns, plan_columns = (
        list(dict.fromkeys(name for part in side for name in part)) for side in zip(*parts, strict=True)
    )
    figures = [*_FIGURES, *(name for name in _OPTIONAL_FIGURES if any(name in result for result in results))]
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    plan_titles = [f"plan_{name}" if name in problem_columns else name for name in plan_columns]
    writer.writerow(["operator", "name", "count", *problem_columns, *figures, *plan_titles, "assumed"])
    for result, (problem, plan) in zip(results, parts, strict=True):
        cells = [result["operator"], result["name"], result["count"], *map(problem.get, problem_columns)]
        cells += [*map(result.get, figures), *map(plan.get, plan_columns), "; ".join(result["assumed"])]
        writer.writerow(map(_cell, cells))
    return text.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, list):
        return f"[{' '.join(map(str, value))}]" if value else ""
    if isinstance(value, str):  # a spreadsheet would run text that starts like a formula
        text = printable(value)
        return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
    return int(value) if isinstance(value, bool) else round(value, 6) if isinstance(value, float) else value


def _name(solved: Solved) -> str:
    name = solved.entry.name
    return printable(name if len(name) <= _NAME_WIDTH else name[: _NAME_WIDTH - 3] + "...")


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + "s" * (count != 1)


def _us(value: float | None) -> str:
    return "" if value is None else f"{value:,.2f}"


def _percent(share: float | None) -> str:
    return "" if share is None else f"{share:.2%}"


def _some(items: Sequence[str]) -> str:
    return ", ".join(items[:_LISTED]) + f" and {len(items) - _LISTED:,} more" * (len(items) > _LISTED)


def _in_rows(rows: Iterable[int | None], lead: str = " in ") -> str:
    numbers = [str(row) for row in sorted(filter(None, rows))]
    return f"{lead}row{'s' * (len(numbers) > 1)} {_some(numbers)}" if numbers else ""
