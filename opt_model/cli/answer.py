"""Solving one problem for a command, and writing all that its options ask for."""

import argparse
import sys
from typing import TYPE_CHECKING, Any

from opt_model.cli.options import assignments, chip_of, print_json

if TYPE_CHECKING:
    from opt_model.problem import Problem
    from opt_model.result import Result


def answer(problem: "Problem", args: argparse.Namespace) -> int:
    result, exported = solved(problem, args)
    return show(result, args, exported)


def solved(problem: "Problem", args: argparse.Namespace) -> tuple["Result", str | None]:
    """The result, and the text of its export if the options ask for one."""
    from opt_model.solving import solve, with_unrestricted

    chip, exported = chip_of(args), None
    steering: dict[str, Any] = {
        "fix": assignments("--fix", args.fix),
        "top": args.top,
        "time_limit": args.time_limit,
        "target": getattr(args, "target", None),
    }
    if getattr(args, "export", None):
        from opt_model.report.exports import export_result

        result, exported = export_result(problem, chip, args.export, **steering)
    else:
        result = with_unrestricted(solve(problem, chip, **steering), args.time_limit)
    if getattr(args, "compare", False):
        from opt_model.baselines.compare import compare

        result = compare(result)
    return result, exported


def show(result: "Result", args: argparse.Namespace, exported: str | None = None) -> int:
    """Save the certificate, print the answer, and return the exit status. An export takes the report's place."""
    from opt_model.report.text import render

    if args.certificate and result.proof is None:
        print("tileproof: no certificate was written, because the proof was stopped before it closed", file=sys.stderr)
    elif args.certificate:
        result.save_certificate(args.certificate)
    if args.json:
        print_json(result.to_dict() | ({"export": exported} if exported and result.plan else {}))
    elif exported is None:
        print(render(result))
    elif result.plan is None:
        print(render(result), file=sys.stderr)  # standard output may be on its way into a source file
    else:
        print(exported.rstrip("\n"))
    return int(result.status == "infeasible")
