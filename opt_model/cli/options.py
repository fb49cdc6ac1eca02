"""The options that several commands share."""

import argparse
import json
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from opt_model.errors import InputError, shown

if TYPE_CHECKING:
    from opt_model.hardware import Chip


def number(text: str) -> Any:
    """A number if the text is one, or else the text. What receives it names the cause of a bad value."""
    for kind in (int, float):
        with suppress(ValueError):
            return kind(text)
    return text.strip()


def numbers(text: str) -> list[Any]:
    return [number(item) for item in text.split(",")]


def assignments(option: str, items: Iterable[str]) -> dict[str, Any]:
    """NAME=VALUE pairs, each in an option of its own or separated by commas."""
    values: dict[str, Any] = {}
    for pair in (pair for item in items for pair in item.split(",")):
        name, equals, text = pair.partition("=")
        name = name.strip().replace("-", "_")
        if not equals or not name:
            raise InputError(f"{option} takes NAME=VALUE, not {shown(pair)}")
        if values.setdefault(name, value := number(text)) is not value and values[name] != value:
            raise InputError(f"{option} gives {name} twice, as {values[name]} and {value}")
    return values


def add_assignments(parser: argparse.ArgumentParser, option: str, meaning: str) -> None:
    parser.add_argument(option, action="append", default=[], metavar="NAME=VALUE", help=f"{meaning}; repeatable")


def add_chip(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--chip", metavar="NAME_OR_FILE", help="a SoC, a TOML profile or a CANN .ini (950PR_9589)")
    parser.add_argument("--cores", type=number, metavar="N", help="use at most N Cube cores")
    add_assignments(parser, "--set", "change a chip parameter (see `tileproof chips NAME`)")


def chip_of(args: argparse.Namespace) -> "Chip":
    from opt_model.hardware.catalogue import DEFAULT_CHIP, limited, load_chip

    chip = load_chip(DEFAULT_CHIP if args.chip is None else args.chip)
    return limited(chip.with_parameters(assignments("--set", args.set)), args.cores)


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON value")


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


def add_solving(parser: argparse.ArgumentParser) -> None:
    """The options of every command that solves one problem."""
    add_chip(parser)
    add_assignments(parser, "--fix", "pin a plan field")
    parser.add_argument("--top", type=number, metavar="N", help="list the N best plans with different tiles")
    parser.add_argument("--time-limit", type=number, metavar="SECONDS", help="stop early, with the proved gap")
    parser.add_argument("--certificate", metavar="FILE", help="save the proof for `tileproof verify`")
    add_json(parser)
