"""`tileproof region`."""

import argparse
from typing import TYPE_CHECKING, Any

from opt_model.cli.attention import add_call_options, call_fields
from opt_model.cli.options import add_chip, add_json, chip_of, number, numbers, print_json
from opt_model.errors import InputError, shown, whole

if TYPE_CHECKING:
    from opt_model.attention.region import BlockRegion
    from opt_model.result import Result

EXAMPLE = """\
tileproof region --head-dim 320 --plot region.png
tileproof region --head-dim 576 --v-dim 512 --shared-kv
tileproof region --head-dim 64:640:64 --buffer-layout vendor-nd"""

MAX_SWEEP = 256


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--head-dim", required=True, metavar="D", help="one, or a sweep: D,D,... or FIRST:LAST[:STEP]")
    add_call_options(parser)
    add_chip(parser)
    parser.add_argument("--plot", metavar="FILE", help="draw the region or the sweep (.png, .svg, .pdf)")
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    from opt_model.attention.problem import Attention
    from opt_model.report.figures import plot_format
    from opt_model.report.region_text import render_region, render_sweep
    from opt_model.solving import solve

    chip = chip_of(args)
    problems = [Attention(head_dim, **call_fields(args)) for head_dim in _head_dims(args.head_dim)]
    if args.plot:
        plot_format(args.plot)
    regions = [(problem.region(chip), solve(problem, chip)) for problem in problems]
    is_sweep = len(regions) > 1
    if args.plot:
        from opt_model.report.region_plot import plot_region, plot_sweep

        plot_sweep(regions, args.plot) if is_sweep else plot_region(*regions[0], args.plot)
    if args.json:
        print_json({"sweep": [_to_dict(*each) for each in regions]} if is_sweep else _to_dict(*regions[0]))
    else:
        print(render_sweep(regions) if is_sweep else render_region(*regions[0]))
    return int(not any(region.fits.any() for region, _ in regions))


def _head_dims(text: str) -> list[Any]:
    if ":" not in text:
        dims: Any = numbers(text)
    elif len(parts := text.split(":")) > 3:
        raise InputError(f"a sweep is FIRST:LAST or FIRST:LAST:STEP, not {shown(text)}")
    else:
        first, last, step = (whole("each part of a sweep", number(part)) for part in [*parts, "16"][:3])
        dims = range(first, whole("the end of the sweep", last, first) + 1, step)
    whole("the number of head dims", len(dims), 1, MAX_SWEEP)
    return list(dims)


def _to_dict(region: "BlockRegion", best: "Result") -> dict[str, Any]:
    optimum = best.plan and [best.plan.block_m, best.plan.block_n]
    return {"problem": best.problem.to_dict(), "chip": best.chip.name, "optimum": optimum} | region.to_dict()
