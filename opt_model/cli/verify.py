"""`tileproof verify`."""

import argparse

from opt_model.cli.options import add_json, print_json

EXAMPLE = """\
tileproof matmul 1000 3000 5120 --certificate proof.json
tileproof verify proof.json"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("certificate", metavar="CERTIFICATE", help="a file written by --certificate")
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    from opt_model.verifying import verify

    verdict = verify(args.certificate)
    if args.json:
        print_json(verdict.to_dict())
    else:
        print(verdict.message)
    return int(not verdict.valid)
