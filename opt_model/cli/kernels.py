"""`tileproof kernels`."""

import argparse

from opt_model.cli import many
from opt_model.cli.options import number

EXAMPLE = """\
tileproof kernels shapes.csv --count 4
tileproof kernels config.json --tp 8 --count 3 --export catlass --output kernels.h"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--count", type=number, required=True, metavar="K", help="how many kernels you will compile")
    parser.add_argument("--operator", metavar="NAME", help="matmul or attention (matmul, if there is one)")
    parser.add_argument("--candidates", type=number, metavar="N", help="most shapes' own tiles to choose from (256)")
    many.add_options(parser)


def run(args: argparse.Namespace) -> int:
    from opt_model.report.workload import render_kernels
    from opt_model.workloads.kernels import DEFAULT_CANDIDATES, choose_kernels

    workload, solving = many.inputs(args)
    candidates = DEFAULT_CANDIDATES if args.candidates is None else args.candidates
    with many.running(args) as runner:
        chosen = choose_kernels(
            workload, args.count, operator=args.operator, candidates=candidates, runner=runner, **solving
        )
        many.write(args, chosen.assigned, chosen.to_dict, lambda: render_kernels(chosen))
    return int(not chosen.kernels)
