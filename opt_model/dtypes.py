"""Element types, with their sizes in bits."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Dtype:
    name: str
    bits: int
    scale_group: int = 0  # MX types carry one 8-bit scale for this many elements along K

    @property
    def k0(self) -> int:
        """Elements in one 32-byte row of a fractal."""
        return 256 // self.bits


DTYPES = {
    dtype.name: dtype
    for dtype in (
        Dtype("fp16", 16),
        Dtype("bf16", 16),
        Dtype("fp32", 32),
        Dtype("hf32", 32),
        Dtype("int8", 8),
        Dtype("fp8", 8),
        Dtype("mxfp8", 8, scale_group=32),
        Dtype("mxfp4", 4, scale_group=32),
        Dtype("int4", 4),
        Dtype("int32", 32),
    )
}
INPUT_DTYPES = ("fp16", "bf16", "fp32", "hf32", "int8", "fp8", "mxfp8", "mxfp4")
WEIGHT_DTYPES = (*INPUT_DTYPES, "int4")
OUTPUT_DTYPES = ("fp16", "bf16", "fp32", "int32", "int8", "fp8")
