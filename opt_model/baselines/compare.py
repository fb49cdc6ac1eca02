"""The baselines' plans beside ours, costed by our model."""

from dataclasses import asdict, replace
from importlib import import_module
from typing import Any

from opt_model.baselines.proposal import Proposal
from opt_model.result import Baseline, Result
from opt_model.solving import solve

_TILERS = {
    "matmul": {"published": "published_matmul", "vendor": "vendor_matmul"},
    "attention": {"published": "published_attention", "vendor": "vendor_attention"},
}


def compare(result: Result) -> Result:
    """The result with its `baselines` filled in. They ignore the result's pins and target."""
    tilers = _TILERS.get(result.problem.operator)
    if tilers is None:
        absent = Baseline(None, None, f"it has no rule for {result.problem.operator}")
        return replace(result, baselines=dict.fromkeys(("published", "vendor"), absent))
    baselines = {
        name: _costed(import_module(f"opt_model.baselines.{module}").propose(result.problem, result.chip), result)
        for name, module in tilers.items()
    }
    return replace(result, baselines=baselines)


def _costed(proposal: Proposal, ours: Result) -> Baseline:
    """What the proposal leaves open is completed in the best way, so a predicted gain is never overstated."""
    if proposal.pins is None:
        return Baseline(None, None, proposal.note)
    if proposal.illegal:
        return Baseline(dict(proposal.pins), None, f"illegal: {proposal.note}")
    problem: Any = ours.problem
    if proposal.buffer_layout is not None:
        problem = replace(problem, buffer_layout=proposal.buffer_layout)
    theirs = solve(problem, ours.chip, fix=proposal.pins)
    if theirs.plan is None:
        return Baseline(dict(proposal.pins), None, "illegal: " + "; ".join(each.message for each in theirs.conflict))
    return Baseline(asdict(theirs.plan), theirs.latency_us, proposal.note)
