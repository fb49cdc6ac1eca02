"""A plan's layout as a file that `--buffer-layout` reads."""

from opt_model.attention.design import ENTRIES, FLAGS, is_open
from opt_model.attention.plan import AttentionPlan
from opt_model.attention.problem import Attention
from opt_model.hardware import Chip
from opt_model.layouts.layout import layout_text


def exported_layout(problem: Attention, chip: Chip, plan: AttentionPlan) -> str:
    """Under `auto`, the solver's choices become the file's pipeline. The sizes stay formulas."""
    record = problem.under({"buffer_layout": plan.buffer_layout}).layout.record
    if plan.buffer_layout == "auto" and is_open(problem.layout):
        chosen = {name: getattr(plan, name) for name in ENTRIES}
        record |= {
            "name": f"designed-{problem.call().dims.replace('/', '-')}",
            "description": f"Designed for head dim {problem.call().dims} in {problem.dtype}",
            "pipeline": {name: value == "yes" if name in FLAGS else value for name, value in chosen.items()},
        }
    block = f"block_m={plan.block_m} block_n={plan.block_n} split_kv={plan.split_kv}"
    return layout_text(record, [f"{problem.describe()[0]} on {chip.name}", f"Solved with {block}."])
