"""`tileproof attention`."""

import argparse
from typing import Any

from opt_model.cli.answer import show, solved
from opt_model.cli.options import add_solving, number, numbers
from opt_model.dtypes import INPUT_DTYPES
from opt_model.errors import one_of

EXAMPLE = """\
tileproof attention --head-dim 256 --heads 32 --kv-heads 8 --seq-q 4096 --causal
tileproof attention --head-dim 128 --heads 32 --kv-heads 8 --seq-q 1 --seq-kv 900,30000 --page-size 128
tileproof attention --head-dim 320 --buffer-layout vendor-nd --fix block_m=128,block_n=128"""

_FIELDS = "v_dim batch heads kv_heads seq_q seq_kv causal window shared_kv dtype kv_dtype page_size buffer_layout"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--head-dim", type=number, required=True, metavar="D", help="columns of Q and K")
    add_call_options(parser)
    add_solving(parser)
    parser.add_argument("--compare", action="store_true", help="show the published and the vendor's block too")
    parser.add_argument("--export", dest="format", metavar="FORMAT", help="layout, header, triton or cpsat")
    parser.add_argument("--plot", metavar="FILE", help="draw the region with this plan's block (.png, .svg, .pdf)")


def add_call_options(parser: argparse.ArgumentParser) -> None:
    """What `attention` and `region` share."""
    add = parser.add_argument
    add("--v-dim", type=number, metavar="D", help="columns of V (the head dim)")
    add("--batch", type=number, metavar="B", help="sequences (1, or as many as are listed)")
    add("--heads", type=number, metavar="H", help="query heads (32)")
    add("--kv-heads", type=number, metavar="H", help="KV heads (as many; 1 with --shared-kv)")
    add("--seq-q", type=numbers, metavar="S[,S...]", help="queries in each sequence (as --seq-kv, or 4096)")
    add("--seq-kv", type=numbers, metavar="S[,S...]", help="keys in each sequence (as --seq-q)")
    add("--causal", action="store_true", help="a query sees no later key; the last query sees the last key")
    add("--window", type=number, nargs=2, metavar=("LEFT", "RIGHT"), help="keys seen on each side; -1 for all")
    add("--shared-kv", action="store_true", help="V is the first --v-dim columns of K, as in MLA")
    add("--dtype", default="bf16", metavar="T", help=f"{', '.join(INPUT_DTYPES)} (bf16)")
    add("--kv-dtype", default="", metavar="T", help="a quantised KV cache: int8, int4, fp8, mxfp4")
    add("--page-size", type=number, metavar="P|auto", help="keys in a page of the KV cache")
    layouts = "auto (the default), published-separate, published-shared, vendor-nd, vendor-dn, vendor-dnu, vendor-mla"
    add("--buffer-layout", default="auto", metavar="NAME_OR_FILE", help=f"{layouts}, or a TOML file")


def call_fields(args: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(args, name) for name in _FIELDS.split()}


def run(args: argparse.Namespace) -> int:
    from opt_model.attention.export import exported_layout
    from opt_model.attention.problem import Attention
    from opt_model.report.figures import plot_format

    problem = Attention(args.head_dim, **call_fields(args))
    if args.plot:
        plot_format(args.plot)
    wanted = args.format and one_of("export format", args.format, ("layout", "header", "triton", "cpsat"))
    args.export = None if wanted == "layout" else wanted
    result, exported = solved(problem, args)
    if wanted == "layout":
        exported = exported_layout(problem, result.chip, result.plan) if result.plan else ""
    if args.plot:
        from opt_model.report.region_plot import plot_region

        plot_region(problem.under(result.pins).region(result.chip), result, args.plot)
    return show(result, args, exported)
