"""The heuristic of CANN's MatMulV3 and BatchMatMulV3 on the Ascend 950. docs/baselines.md gives its source."""

from opt_model.baselines.vendor_matmul.pins import propose

__all__ = ["propose"]
