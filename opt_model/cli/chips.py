"""`tileproof chips`."""

import argparse

from opt_model.cli.options import add_chip, add_json, chip_of, print_json
from opt_model.errors import InputError

EXAMPLE = """\
tileproof chips
tileproof chips 910B"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", metavar="NAME", help="a SoC, a TOML profile or a CANN .ini")
    add_chip(parser)
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    from opt_model.hardware import chip_names, load_chip
    from opt_model.report.chips import chip_list, chip_sheet

    if args.name is not None and args.chip is not None:
        raise InputError("name the chip once: as NAME or with --chip")
    args.chip = args.chip if args.name is None else args.name
    if args.chip is None and args.cores is None and not args.set:
        chips = [load_chip(name) for name in chip_names()]
        data, text = {"chips": [chip.to_dict() for chip in chips]}, chip_list(chips)
    else:
        chip = chip_of(args)
        data, text = chip.to_dict(), chip_sheet(chip)
    if args.json:
        print_json(data)
    else:
        print(text)
    return 0
