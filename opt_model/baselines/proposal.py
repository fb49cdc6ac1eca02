"""What a baseline answers."""

from dataclasses import dataclass

from opt_model.algebra import Pins


@dataclass(frozen=True)
class Proposal:
    """A baseline's plan, as pins on our plan's fields. The solver completes what it leaves open.

    Without pins, `note` says why the baseline gives no plan.
    """

    pins: Pins | None
    note: str = ""
    buffer_layout: str | None = None  # attention: the layout that the plan is meant for
    illegal: bool = False  # for the reason in `note`, which our constraints cannot see
