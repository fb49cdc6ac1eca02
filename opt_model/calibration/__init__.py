"""Fitting a chip's constants to measured times. docs/accuracy.md describes the method."""

from opt_model.calibration.calibrating import calibrate
from opt_model.calibration.measurements import Measurement, Readings, read_measurements
from opt_model.calibration.outcome import Calibration

__all__ = ["Calibration", "Measurement", "Readings", "calibrate", "read_measurements"]
