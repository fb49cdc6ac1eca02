"""What the audit says about one claim."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal, TypeAlias, get_args

Verdict: TypeAlias = Literal["holds", "holds_after_rounding", "holds_only_if", "wrong", "unsettled"]
VERDICTS: tuple[Verdict, ...] = get_args(Verdict)

# A number, several numbers, a formula, or "true" and the like. None where a chip lacks what the formula needs.
Value: TypeAlias = float | list[float] | str | None


def number_text(value: float) -> str:
    return str(value) if isinstance(value, int) else f"{value:.5g}" if not 1e5 <= abs(value) < 1e15 else f"{value:.0f}"


@dataclass(frozen=True)
class Step:
    """One line of a derivation."""

    label: str
    text: str
    latex: str = ""


@dataclass(frozen=True, kw_only=True)
class Finding:
    id: str
    document: str
    section: str
    says: str
    verdict: Verdict
    stated: str
    derived: Value = None  # under the document's constants
    on_chip: Value = None  # at the nominal rates of the audited chip
    unit: str = ""
    reason: str
    formula: str = ""  # with the chip's parameters symbolic
    assumptions: tuple[str, ...] = ()
    case: dict[str, float] = field(default_factory=dict)  # the counterexample, or the example of an `exists`
    steps: tuple[Step, ...] = ()  # on request

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)
