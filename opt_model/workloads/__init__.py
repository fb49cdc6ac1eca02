"""Whole workloads: reading them, solving them, and choosing the few kernels to compile."""
