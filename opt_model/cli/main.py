"""The `tileproof` command."""

import argparse
import gc
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from opt_model import __version__
from opt_model.errors import InputError, unknown

# Each has a module of its name here, with EXAMPLE, configure(parser) and run(args) -> exit status.
COMMANDS = {
    "matmul": "find the best tiling of a matmul or batch matmul, with its proof",
    "grouped": "the same for a grouped matmul over MoE experts",
    "attention": "find the best FlashAttention blocks, with their proof",
    "region": "map the attention blocks that fit, and why the others do not",
    "fit": "fit any kernel's buffers, described in a layout file",
    "verify": "check a certificate",
    "audit": "check the claims of the published design notes, or your own",
    "workload": "tile a list of shapes, a profile or a Hugging Face config",
    "kernels": "choose the few tile configurations to compile for a workload",
    "calibrate": "fit a chip profile to measured times",
    "chips": "list the chips, or show one chip's parameters",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see {self.prog} --help)")


def main(argv: Sequence[str] | None = None) -> int:
    gc.set_threshold(50_000)  # a model is thousands of nodes that all die with it; collecting sooner only scans them
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name that the terminal cannot show must not end the run
    try:
        status = _dispatch(list(sys.argv[1:] if argv is None else argv))
        sys.stdout.flush()
        return status
    except InputError as error:
        print(f"tileproof: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the flush at exit fails again
        return 141


def _dispatch(argv: list[str]) -> int:
    if not argv or argv[0].startswith("-"):
        overview = _overview()
        overview.parse_args(argv)
        overview.print_help(sys.stderr)
        return 2
    name, *arguments = argv
    if name not in COMMANDS:
        raise unknown("command", name, COMMANDS)
    command = import_module(f"opt_model.cli.{name}")
    parser = _parser(f"tileproof {name}", COMMANDS[name][0].upper() + COMMANDS[name][1:] + ".", command.EXAMPLE)
    command.configure(parser)
    args, extra = parser.parse_known_args(arguments)
    if extra and extra[0].startswith("--"):
        raise unknown("option", extra[0].partition("=")[0], parser._option_string_actions)
    if extra:
        parser.error(f"unexpected argument {extra[0]!r}")
    status: int = command.run(args)
    return status


def _overview() -> argparse.ArgumentParser:
    listing = "\n".join(f"  {name:<10} {summary}" for name, summary in COMMANDS.items())
    description = f"Proved-optimal matmul and FlashAttention tilings for Ascend NPUs.\n\ncommands:\n{listing}"
    parser = _parser("tileproof", description, "tileproof matmul 1000 3000 5120")
    parser.usage = "tileproof COMMAND [options]"
    parser.add_argument("--version", action="version", version=f"tileproof {__version__}")
    return parser


def _parser(prog: str, description: str, example: str) -> argparse.ArgumentParser:
    return _Parser(
        prog=prog,
        description=description,
        epilog="example:\n" + "\n".join(f"  {line}" for line in example.splitlines()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
