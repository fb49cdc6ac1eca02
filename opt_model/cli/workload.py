"""`tileproof workload`."""

import argparse

from opt_model.cli import many
from opt_model.cli.options import number

EXAMPLE = """\
tileproof workload shapes.csv --jobs 4 --output plans.csv
tileproof workload kernel_details.csv --chip 910B4 --plot roofline.png
tileproof workload config.json --tokens 1,16,4096 --tp 4 --export header --output plans.h"""


def configure(parser: argparse.ArgumentParser) -> None:
    many.add_options(parser)
    parser.add_argument("--time-limit", type=number, metavar="SECONDS", help="for each problem, with the proved gap")


def run(args: argparse.Namespace) -> int:
    from opt_model.report.workload import render
    from opt_model.workloads.batch import solve_workload

    workload, solving = many.inputs(args)
    with many.running(args) as runner:
        solved = solve_workload(workload, time_limit=args.time_limit, runner=runner, **solving)
        many.write(args, solved, solved.to_dict, lambda: render(solved))
    return int(any(each.result.status == "infeasible" for each in solved.results))
