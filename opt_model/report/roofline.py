"""A workload on the chip's roofline."""

from typing import Any, NamedTuple

import numpy as np

from opt_model.attention.problem import Attention
from opt_model.errors import InputError
from opt_model.files import StrPath
from opt_model.hardware.costs import FRACTAL
from opt_model.matmul.problem import Grouped, Matmul
from opt_model.problem import Problem
from opt_model.report.figures import literal, new_figure, save_figure
from opt_model.report.workload import shape_label
from opt_model.workloads.batch import Solved, WorkloadResult

_MARKERS = {"matmul": "o", "grouped": "s", "attention": "^"}
_LABELLED = 8


class Demand(NamedTuple):
    """What a problem needs under any plan."""

    operations: int  # two for each multiply-add
    moved_bytes: int  # from and to HBM: each input once, and the results that L2 cannot keep


def demand(problem: Problem, l2_bytes: int) -> Demand:
    if isinstance(problem, Matmul | Grouped):
        gemm = problem.gemm()
        moved_bytes = gemm.input_bytes + max(0, gemm.out_bytes - l2_bytes)
        return Demand(2 * gemm.batch * sum(gemm.rows) * gemm.n * gemm.k, moved_bytes)
    assert isinstance(problem, Attention)
    call = problem.call()
    widths = call.head_dim + call.v_dim
    scores = call.heads * sum(span.copies * call.scores_seen(span) for span in call.spans)
    queries = call.heads * sum(span.copies * span.queries for span in call.spans)
    keys = call.kv_heads * sum(span.copies * call.keys_seen(span) for span in call.spans)
    key_bits = (call.head_dim if call.shared_kv else widths) * call.kv_dtype.bits
    input_bytes = -(-(queries * call.head_dim * call.dtype.bits + keys * key_bits) // 8)
    return Demand(2 * scores * widths, input_bytes + max(0, queries * call.v_dim * call.out_bits // 8 - l2_bytes))


def plot_roofline(solved: WorkloadResult, path: StrPath) -> None:
    planned = [each for each in solved.results if each.result.plan is not None]
    if not planned:
        raise InputError("there is nothing to plot, because no problem has a plan")
    chip, figure = solved.chip, new_figure(9.5, 5.8)
    axes = figure.subplots()
    operations, moved_bytes = np.array([demand(each.result.problem, chip.l2_bytes) for each in planned], float).T
    intensity = operations / moved_bytes
    rate = operations / np.array([each.result.latency_us for each in planned], float) / 1e6
    total_us = np.array([each.total_us for each in planned], float)
    dtypes = [each.result.problem.to_dict()["dtype"] for each in planned]

    hbm_tbps = chip.hbm_peak_rate * chip.clock_mhz / 1e6
    peaks = {
        name: 2 * FRACTAL**2 * chip.cube_k(name) * chip.cores * chip.clock_mhz / 1e6 for name in sorted(set(dtypes))
    }
    ridges = np.array(list(peaks.values())) / hbm_tbps
    left, right = min(intensity.min() / 2, ridges.min() / 5), 2 * max(intensity.max(), ridges.max())
    for colour, (dtype, peak) in enumerate(peaks.items()):
        corners = np.array([left, max(left, peak / hbm_tbps), right])
        axes.plot(
            corners, np.minimum(corners * hbm_tbps, peak), color=f"C{colour}", label=f"{dtype}: {peak:,.0f} TOP/s"
        )
        for operator, marker in _MARKERS.items():
            own = [
                i for i, each in enumerate(planned) if (dtypes[i], each.result.problem.operator) == (dtype, operator)
            ]
            areas = 14 + 260 * total_us[own] / total_us.max()
            axes.scatter(intensity[own], rate[own], areas, f"C{colour}", marker=marker, alpha=0.6, linewidths=0)
    for operator in sorted({each.result.problem.operator for each in planned}):
        axes.scatter([], [], color="grey", marker=_MARKERS[operator], label=f"{operator}, predicted")
    if timed := [i for i, each in enumerate(planned) if each.entry.measured_us]:
        measured = operations[timed] / np.array([planned[i].entry.measured_us for i in timed], float) / 1e6
        axes.vlines(intensity[timed], measured, rate[timed], color="grey", linewidth=0.5)
        axes.scatter(intensity[timed], measured, 22, "black", marker="x", linewidths=1, label="measured")
    _number_the_longest(axes, [(planned[i], intensity[i], rate[i]) for i in np.argsort(-total_us)[:_LABELLED]])
    axes.set(xscale="log", yscale="log", xlim=(left, right), ylabel="TOP/s")
    axes.set_xlabel("operations per byte that must cross HBM (a marker's area grows with its total time)")
    axes.set_title(literal(f"Roofline of {chip.name}: {chip.cores} cores, {hbm_tbps:.2f} TB/s of HBM"))
    axes.grid(alpha=0.25)
    axes.legend(loc="upper left", fontsize=9)
    save_figure(figure, path)


def _number_the_longest(axes: Any, longest: list[tuple[Solved, float, float]]) -> None:
    """Numbers in the plot and a key beside it, since large shapes crowd together under the roof."""
    key = ["Most total time"]
    for place, (rank, (_, x, y)) in enumerate(sorted(enumerate(longest, 1), key=lambda item: item[1][1])):
        offset, line = (11 * (place - len(longest) // 2), -38), {"arrowstyle": "-", "color": "grey", "linewidth": 0.5}
        axes.annotate(str(rank), (x, y), offset, textcoords="offset points", ha="center", fontsize=8, arrowprops=line)
    for rank, (each, _, _) in enumerate(longest, 1):
        name = next((name for name in each.entry.names if name.isascii()), "")  # the font has no other script
        key.append(literal(f"{rank}  {name[:30]}  {shape_label(each.result.problem)[:70]}"))
    axes.text(0.98, 0.03, "\n".join(key), transform=axes.transAxes, ha="right", multialignment="left", fontsize=8)
