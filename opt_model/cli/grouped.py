"""`tileproof grouped`."""

import argparse

from opt_model.cli.matmul import add_product_options, answer_product, storage
from opt_model.cli.options import number, numbers
from opt_model.errors import InputError

EXAMPLE = """\
tileproof grouped 4096 7168 --rows 37,0,212,5
tileproof grouped 1536 4096 --experts 128 --tokens 2048 --dtype int8 --b-format nz"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("n", type=number, metavar="N", help="columns of each expert's weight")
    parser.add_argument("k", type=number, metavar="K", help="the inner dimension")
    parser.add_argument("--rows", type=numbers, metavar="R1,R2,...", help="the rows that each expert gets")
    parser.add_argument("--experts", type=number, metavar="E", help="with --tokens: the number of experts")
    parser.add_argument("--tokens", type=number, metavar="T", help="with --experts: rows in all, spread evenly")
    add_product_options(parser)


def run(args: argparse.Namespace) -> int:
    from opt_model.matmul.problem import Grouped

    given = [value is not None for value in (args.rows, args.experts, args.tokens)]
    if given == [True, False, False]:
        return answer_product(Grouped(args.n, args.k, args.rows, **storage(args)), args)
    if given == [False, True, True]:
        return answer_product(Grouped.even(args.n, args.k, args.experts, args.tokens, **storage(args)), args)
    raise InputError("give either --rows, or both --experts and --tokens")
