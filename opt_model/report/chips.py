"""Chips as text."""

from collections.abc import Sequence

from opt_model.hardware import DEFAULT_CHIP, PARAMETERS, Chip
from opt_model.hardware.accuracy import accuracy_of
from opt_model.hardware.costs import FRACTAL
from opt_model.report.lines import columns


def chip_list(chips: Sequence[Chip]) -> str:
    rows = [
        (
            chip.name,
            chip.family,
            str(chip.cores),
            f"{chip.clock_mhz:g}",
            str(chip.l2_bytes >> 20),
            f"{2 * FRACTAL * FRACTAL * chip.cube_k_fp16 * chip.cores * chip.clock_mhz / 1e6:.1f}",
            f"{chip.hbm_peak_rate * chip.clock_mhz / 1e6:.2f}",
            "default" * (chip.name == DEFAULT_CHIP),
        )
        for chip in chips
    ]
    heading = ("SoC", "family", "cores", "MHz", "L2 MiB", "bf16 TFLOPS", "HBM TB/s", "")
    return "\n".join(columns([heading, *rows], "<<>>>>><"))


def chip_sheet(chip: Chip) -> str:
    """Every parameter under the name that `--set` takes."""
    lines = [f"{chip.name} ({chip.family} family). Rates are bytes per cycle and core."]
    for heading, effective in (("Nominal", False), ("Effective", True)):
        rows = [
            (f"  {name}", f"{getattr(chip, name):,}", parameter.meaning)
            for name, parameter in PARAMETERS.items()
            if (parameter.plausible is not None) == effective
        ]
        lines += ["", heading, *columns(rows, "<><")]
    return "\n".join([*lines, "", *(accuracy_of(chip, operator).line for operator in ("matmul", "attention"))])
