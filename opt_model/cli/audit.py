"""`tileproof audit`."""

import argparse
from typing import TYPE_CHECKING

from opt_model.cli.options import add_chip, add_json, chip_of, print_json
from opt_model.errors import InputError

if TYPE_CHECKING:
    from opt_model.hardware import Chip

EXAMPLE = """\
tileproof audit
tileproof audit tail.mte2_tile_threshold --chip 910B
tileproof audit --claims design-note.toml"""

_MOST_DERIVATIONS = 10  # a pattern that matches more claims gets the list


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("ids", nargs="*", metavar="ID", help="a claim to derive; `bmm` or 'attn.hit*' chooses several")
    parser.add_argument("--claims", metavar="FILE", help="audit your own claims; a wrong one gives exit status 1")
    parser.add_argument("--strict", action="store_true", help="with --claims, an unsettled claim fails too")
    parser.add_argument("--cross-check", action="store_true", help="find each threshold again with real solves")
    parser.add_argument("--markdown", action="store_true", help="print Markdown, with derivations in LaTeX")
    add_chip(parser)
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    from derivations import audit, report

    chip = chip_of(args)
    if args.json and args.markdown:
        raise InputError("choose one of --json and --markdown")
    if args.strict and args.claims is None:
        raise InputError("--strict is for your own claims; give them with --claims FILE")
    if args.cross_check:
        return _cross_check(args, chip)
    findings = audit(args.ids, chip, claims=args.claims, steps=bool(args.ids))
    if args.json:
        print_json({"chip": chip.name, "summary": report.tally(findings), "claims": [f.to_dict() for f in findings]})
    elif args.ids and len(findings) <= max(_MOST_DERIVATIONS, len(args.ids)):
        derivation = report.derivation_markdown if args.markdown else report.derivation_text
        print("\n\n".join(derivation(finding, chip.name) for finding in findings))
    else:
        print((report.overview_markdown if args.markdown else report.overview_text)(findings, chip.name))
    failing = ("wrong", "unsettled") if args.strict else ("wrong",)
    return int(args.claims is not None and any(finding.verdict in failing for finding in findings))


def _cross_check(args: argparse.Namespace, chip: "Chip") -> int:
    from dataclasses import asdict

    from derivations import report
    from derivations.crossings import crossings

    if args.claims is not None:
        raise InputError("--cross-check covers the published thresholds, so it takes no --claims")
    found = crossings(chip, args.ids)
    if args.json:
        print_json({"chip": chip.name, "crossings": [asdict(crossing) for crossing in found]})
    else:
        print(report.crossings_table(found, chip.name, args.markdown))
    return 0
