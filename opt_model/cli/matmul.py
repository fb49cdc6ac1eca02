"""`tileproof matmul`."""

import argparse
from typing import TYPE_CHECKING, Any

from opt_model.cli.answer import show, solved
from opt_model.cli.options import add_solving, number
from opt_model.dtypes import INPUT_DTYPES, OUTPUT_DTYPES
from opt_model.errors import InputError, whole

if TYPE_CHECKING:
    from opt_model.problem import Problem

EXAMPLE = """\
tileproof matmul 1000 3000 5120
tileproof matmul 16 7168 4096 --trans-b --b-dtype int4 --group-size 128 --chip 910B
tileproof matmul 4096 4096 4096 --fix base_m=128 --top 5 --certificate proof.json"""

_STORAGE = ("dtype", "out_dtype", "trans_a", "trans_b", "bias", "b_dtype", "group_size", "b_format", "warm")


def configure(parser: argparse.ArgumentParser) -> None:
    for name, meaning in (("m", "rows of A and C"), ("n", "columns of B and C"), ("k", "the inner dimension")):
        parser.add_argument(name, type=number, metavar=name.upper(), help=meaning)
    parser.add_argument("--batch", type=number, metavar="B", help="batches of both A and B")
    parser.add_argument("--batch-a", type=number, metavar="A", help="batches of A; 1 is broadcast")
    parser.add_argument("--batch-b", type=number, metavar="B", help="batches of B; 1 is broadcast")
    add_product_options(parser)


def add_product_options(parser: argparse.ArgumentParser) -> None:
    """What `matmul` and `grouped` share."""
    parser.add_argument("--dtype", default="bf16", metavar="T", help=f"{', '.join(INPUT_DTYPES)} (bf16)")
    parser.add_argument("--out-dtype", default="", metavar="T", help=", ".join(OUTPUT_DTYPES))
    parser.add_argument("--trans-a", action="store_true", help="A is stored as [K, M]")
    parser.add_argument("--trans-b", action="store_true", help="B is stored as [N, K], as in torch.nn.Linear")
    parser.add_argument("--bias", action="store_true", help="add a bias to each column")
    parser.add_argument("--b-dtype", default="", metavar="T", help="narrower weights: int8, int4, fp8, mxfp8, mxfp4")
    parser.add_argument("--group-size", type=number, metavar="G", help="weights along K that share a scale")
    parser.add_argument("--b-format", default="nd", metavar="nd|nz", help="how B is stored (nd)")
    parser.add_argument("--warm", default="", metavar="a,b", help="operands that are already in L2")
    add_solving(parser)
    parser.add_argument("--compare", action="store_true", help="show the published and the vendor's plan too")
    parser.add_argument("--target", metavar="NAME", help="keep to the limits of catlass, tcube, arch35 or triton")
    parser.add_argument("--export", metavar="FORMAT", help="catlass, tcube, arch35, header, triton or cpsat")
    parser.add_argument("--plot", metavar="FILE", help="draw the waves and the pipelines (.png, .svg, .pdf)")


def storage(args: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(args, name) for name in _STORAGE}


def run(args: argparse.Namespace) -> int:
    from opt_model.matmul.problem import Matmul

    batches = {name: value for name in ("batch_a", "batch_b") if (value := getattr(args, name)) is not None}
    if args.batch is not None:
        if batches:
            raise InputError("give either --batch, or --batch-a and --batch-b")
        batches = dict.fromkeys(("batch_a", "batch_b"), whole("batch", args.batch))
    return answer_product(Matmul(args.m, args.n, args.k, **batches, **storage(args)), args)


def answer_product(problem: "Problem", args: argparse.Namespace) -> int:
    result, exported = solved(problem, args)
    if args.plot and result.plan is not None:
        from opt_model.report.matmul_plot import plot_matmul

        plot_matmul(result, args.plot)
    return show(result, args, exported)
