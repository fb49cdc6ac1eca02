"""How far a profile's predictions were from measured times, as the profile records it."""

from dataclasses import dataclass, fields
from math import isfinite
from typing import Any

from opt_model.errors import InputError, one_of, shown, whole

MEASURED_OPERATORS = ("matmul", "attention")
TIMINGS = ("device", "event_loop", "host_wall", "unknown")  # the most trustworthy first


@dataclass(frozen=True, kw_only=True)
class HeldOutError:
    """|predicted / measured - 1| over one kind of timing, on shapes that the fit did not see."""

    operator: str
    timing: str
    rows: int
    median: float
    p90: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "operator", one_of("measured operator", self.operator, MEASURED_OPERATORS))
        object.__setattr__(self, "timing", one_of("timing", self.timing, TIMINGS))
        whole("rows", self.rows)
        for name in ("median", "p90"):
            value = getattr(self, name)
            if type(value) not in (int, float) or not 0 <= value < 1e12 or not isfinite(value):
                raise InputError(f"an error's {name} must be a share such as 0.08, not {shown(value)}")


def read_errors(entries: Any) -> tuple[HeldOutError, ...]:
    """The `[[errors]]` tables of a profile."""
    keys = [field.name for field in fields(HeldOutError)]
    if not isinstance(entries, list) or not all(isinstance(e, dict) and e.keys() == set(keys) for e in entries):
        raise InputError(f"errors must be [[errors]] tables, each with {', '.join(keys)}")
    return tuple(HeldOutError(**entry) for entry in entries)
