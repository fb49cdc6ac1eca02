"""Chips: their parameters, where those come from, and what moving or multiplying data costs on them."""

from opt_model.hardware.catalogue import DEFAULT_CHIP, as_chip, chip_names, load_chip
from opt_model.hardware.chip import PARAMETERS, Chip

__all__ = ["DEFAULT_CHIP", "PARAMETERS", "Chip", "as_chip", "chip_names", "load_chip"]
