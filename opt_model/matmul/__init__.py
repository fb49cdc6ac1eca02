"""Matmul, batch matmul and grouped matmul: the problem, its plans, their constraints and their latency."""
