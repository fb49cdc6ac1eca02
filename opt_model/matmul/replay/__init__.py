"""Runs a plan's loop nest in NumPy, and counts what it holds and moves.

This is the model's independent check, so it takes only the problem, plan, chip and dtype types from the rest.
"""

from opt_model.matmul.replay.inputs import Inputs, random_inputs
from opt_model.matmul.replay.running import Replay, replay

__all__ = ["Inputs", "Replay", "random_inputs", "replay"]
