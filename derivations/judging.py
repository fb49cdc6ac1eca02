"""One claim's verdict, computed from its formulas."""

from collections.abc import Mapping
from typing import NamedTuple

import sympy

from derivations.deciding import Decision, decide
from derivations.explaining import Explanation
from derivations.finding import VERDICTS, Finding, Value, Verdict
from derivations.hearing import Hearing
from derivations.printing import as_number, rounded_text, text
from derivations.symbols import Sym
from opt_model.layouts.layout import naming


class _Ruling(NamedTuple):
    verdict: Verdict
    reason: str
    case: Mapping[Sym, Sym] = {}
    evidence: tuple[str, ...] = ()


def judge(hearing: Hearing, with_steps: bool = False) -> Finding:
    claim, explanation = hearing.claim, Explanation(hearing)
    with naming(f"claim {claim.id}"):
        ruling = _on_numbers(hearing) if hearing.goal is None else _on_goal(hearing, hearing.constants)
        derived, on_chip = _right_values(hearing, ruling)
        return Finding(
            id=claim.id,
            document=hearing.scope.sheet.title,
            section=claim.section,
            says=claim.wording,
            verdict=ruling.verdict,
            stated=hearing.stated or "true",
            derived=derived,
            on_chip=on_chip,
            unit=claim.unit,
            reason=f"{_sentence(ruling.reason)} {claim.why}".strip(),
            formula=" / ".join(text(explanation.general(value)) for value in hearing.values),
            assumptions=tuple(explanation.assumptions()),
            case={symbol.name: as_number(value) for symbol, value in ruling.case.items()},
            steps=tuple(explanation.steps(ruling.case, [*map(_sentence, ruling.evidence)])) if with_steps else (),
        )


def _sentence(words: str) -> str:
    return f"{words[0].upper()}{words[1:]}."


def _on_numbers(hearing: Hearing) -> _Ruling:
    rights = hearing.values_at(hearing.constants)
    has_value = decide(
        hearing.scope, sympy.nan if sympy.nan in rights else sympy.true, hearing.premises, hearing.constants
    )
    if not has_value.is_true:
        return _Ruling("unsettled", has_value.how)
    compared = [
        (number.verdict(right), number.value, right) for number, right in zip(hearing.printed, rights, strict=True)
    ]
    verdict, stated, right = max(compared, key=lambda each: VERDICTS.index(each[0]))
    if verdict == "holds":
        return _Ruling(verdict, "exact arithmetic gives the same")
    return _Ruling(
        verdict, f"it is {rounded_text(right)}, {'not' if verdict == 'wrong' else 'printed as'} {rounded_text(stated)}"
    )


def _on_goal(hearing: Hearing, constants: dict[Sym, Sym], hint: Mapping[Sym, Sym] | None = None) -> _Ruling:
    outright = decide(hearing.scope, hearing.goal, hearing.premises, constants, hint)
    if outright.is_true is None:
        return _Ruling("unsettled", outright.how)
    if hearing.claim.exists:
        if outright.is_true:
            return _Ruling("wrong", "no such case exists", evidence=(f"that none exists is {outright.how}",))
        return _Ruling("holds", f"true {_where(outright)}", outright.case, (outright.how,))
    if outright.is_true:
        return _Ruling("holds", outright.how, evidence=(outright.how,))
    if hearing.needs:
        premises = [*hearing.premises_of(hearing.relaxed, *hearing.only_if), *hearing.only_if]
        if (granted := decide(hearing.scope, hearing.relaxed, premises, constants)).is_true:
            evidence = (outright.how, f"if {hearing.needs}, it is {granted.how}")
            return _Ruling(
                "holds_only_if", f"true if {hearing.needs}; false {_where(outright)}", outright.case, evidence
            )
    return _Ruling("wrong", f"false {_where(outright)}", outright.case, (outright.how,))


def _where(decision: Decision) -> str:
    values = (f"{name} = {value if value.q <= 1024 else rounded_text(value)}" for name, value in decision.case.items())
    return f"at {', '.join(values)}" if decision.case else "in exact arithmetic"


def _right_values(hearing: Hearing, ruling: _Ruling) -> tuple[Value, Value]:
    """With the document's constants and with the chip's: the claim's quantity, or else whether it is true."""
    on_chip = hearing.scope.on_chip
    case = {} if hearing.states_formula else ruling.case
    derived = _value(hearing.values_at(hearing.constants, case))
    if hearing.values and not (ruling.verdict == "holds" and "max(" in str(derived)):
        return derived, _value(hearing.values_at(on_chip, case))
    differs = any(hearing.constants[symbol] != on_chip[symbol] for symbol in hearing.chip_symbols())
    words = {"holds": "true", "wrong": "false", "holds_only_if": f"only if {hearing.needs}", "unsettled": "unsettled"}
    return words[ruling.verdict], words[(_on_goal(hearing, on_chip, ruling.case) if differs else ruling).verdict]


def _value(exprs: list[Sym]) -> Value:
    if not exprs or sympy.nan in exprs:
        return None
    if not all(expr.is_number for expr in exprs):
        return " / ".join(map(text, exprs))
    numbers = [as_number(expr) for expr in exprs]
    return numbers if len(numbers) > 1 else numbers[0]
