"""Thresholds and theorems derived from the tiling models with SymPy, and the audit of claims about them."""

from derivations.auditing import audit
from derivations.finding import VERDICTS, Finding, Step

__all__ = ["VERDICTS", "Finding", "Step", "audit"]
