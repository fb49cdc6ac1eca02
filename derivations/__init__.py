"""Symbolic derivations of the tiling thresholds, and the audit of published claims."""
