"""`tileproof fit`."""

import argparse

from opt_model.cli.options import add_assignments, add_solving, assignments, chip_of, print_json

EXAMPLE = """\
tileproof fit rms-norm --param dim=7168
tileproof fit linear-attention --param dim=256 --chip 910B --fix BT=128,BV=128
tileproof fit my-kernel.toml --certificate proof.json"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a layout file, or a worked example: rms-norm, linear-attention")
    add_assignments(parser, "--param", "set one of the layout's parameters")
    add_solving(parser)
    parser.add_argument("--plot", metavar="FILE", help="draw the region of the first two variables (.png, .svg, .pdf)")
    parser.add_argument("--export", choices=["layout"], help="print the layout, to start your own from an example")


def run(args: argparse.Namespace) -> int:
    from opt_model.fitting import fit
    from opt_model.layouts.layout import layout_text
    from opt_model.report.region_text import render_fit

    params, pins = assignments("--param", args.param), assignments("--fix", args.fix)
    fitted = fit(args.file, chip_of(args), params=params, fix=pins, top=args.top, time_limit=args.time_limit)
    if args.plot:
        from opt_model.report.region_plot import plot_fit

        plot_fit(fitted, args.plot)
    if args.certificate:
        fitted.result.save_certificate(args.certificate)
    record = fitted.problem.layout.record | {"parameters": dict(fitted.problem.parameters)}
    exported = args.export and layout_text(record)
    if args.json:
        print_json(fitted.to_dict() | ({"export": exported} if exported else {}))
    else:
        print(exported.rstrip("\n") if exported else render_fit(fitted))
    return int(fitted.result.status == "infeasible")
