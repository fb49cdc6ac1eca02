"""A claim's derivation as people read it: its assumptions, its general formula and its steps."""

from collections.abc import Iterator, Mapping, Sequence

import sympy

from derivations.finding import Step
from derivations.hearing import Hearing
from derivations.printing import rounded_text, step, text, tidied
from derivations.scope import Built
from derivations.sheet import listed
from derivations.symbols import Sym, substituted

_LONGEST = 200  # characters; beyond that a formula reads better in the file's own names


class Explanation:
    def __init__(self, hearing: Hearing) -> None:
        self._hearing = hearing
        self._definitions = hearing.definitions()
        constants, everything = hearing.constants, [*self._definitions.values(), *hearing.built]
        extremes = set().union(*(built.expr.atoms(sympy.Max, sympy.Min) for built in everything))
        # A max over the chip's parameters alone is shown as the side that the document's constants select.
        self._regime = {
            extreme: side
            for extreme in sorted(extremes, key=sympy.default_sort_key)
            if len(extreme.args) == 2 and extreme.free_symbols <= constants.keys()
            for side in extreme.args
            if substituted(side, constants) == substituted(extreme, constants)
        }

    def general(self, expr: Sym) -> Sym:
        shorter = substituted(expr, self._regime)
        return expr if shorter is sympy.nan else tidied(shorter)

    def assumptions(self) -> Iterator[str]:
        hearing, scope = self._hearing, self._hearing.scope
        yield from listed(scope.sheet.setting)
        for symbol, variable in scope.free(*(built.expr for built in hearing.built), *hearing.premises).items():
            lower = f"0 < {symbol}" if variable.least is None else f"{variable.least} <= {symbol}"
            upper = "" if variable.most is None else f" <= {variable.most}"
            yield lower + upper + {None: "", 1: ", whole"}.get(variable.step, f", a multiple of {variable.step}")
        yield from listed(hearing.claim.assume)
        used = hearing.premises_of(*(built.expr for built in hearing.built))
        shared = zip(listed(scope.sheet.assume), scope.assumptions, strict=True)
        yield from (source for source, premise in shared if premise in used)
        yield from dict.fromkeys(f"{each}, for the formulas as they are shown" for each in self._regime_conditions())

    def _regime_conditions(self) -> Iterator[str]:
        for extreme, side in self._regime.items():
            lead = (2 * side - sum(extreme.args)) * (1 if isinstance(extreme, sympy.Max) else -1)
            top, bottom = sympy.together(lead).as_numer_denom()
            terms = sympy.Add.make_args(top if bottom.is_positive else lead)
            minus = sympy.Add(*(term for term in terms if term.could_extract_minus_sign()))
            yield f"{text(sympy.Add(*terms) - minus)} >= {text(-minus)}"

    def steps(self, case: Mapping[Sym, Sym], evidence: Sequence[str]) -> Iterator[Step]:
        hearing, claim = self._hearing, self._hearing.claim
        for name, built in self._definitions.items():
            solving = list(self._solving(built))
            yield from solving[:-1] if solving and built.solved[-1][2] == built.expr else solving
            yield self._step(f"{name} = {hearing.scope.sheet.define[name]}", built.expr, name)
        for built in hearing.built:
            yield from self._solving(built)
        for source, value in zip(listed(claim.value), hearing.values, strict=True):
            yield self._step(f"The right value: {source}", value)
        if claim.exists:
            yield self._step(f"To find: {claim.exists}", ~hearing.goal)
        elif hearing.goal is not None:
            yield self._step(f"To prove: {claim.holds or 'it equals ' + hearing.stated}", hearing.goal)
        if claim.relaxed:
            yield self._step(f"To prove if {hearing.needs}: {claim.relaxed}", hearing.relaxed)
        if used := hearing.chip_symbols():
            yield Step("The document's constants", _listing({each: hearing.constants[each] for each in used}))
            yield Step("The chip's nominal constants", _listing({each: hearing.scope.on_chip[each] for each in used}))
        for source, expr in hearing.shown:
            yield Step(f"With the document's constants: {source}", rounded_text(self._in_case(expr, case)))
        yield from (Step(line, "") for line in evidence)
        if case and (there := self._named_values(case)):
            yield Step("In that case", _listing(there))

    def _step(self, label: str, expr: Sym, name: str = "") -> Step:
        full = step(label, self.general(expr), name)
        return full if len(full.text) <= _LONGEST else Step(label, "")

    def _solving(self, built: Built) -> Iterator[Step]:
        for equation, unknown, root in built.solved:
            yield step(f"Solve for {unknown}", sympy.Eq(*map(self.general, equation.args), evaluate=False))
            yield step("Its only solution", self.general(root), unknown.name)

    def _in_case(self, expr: Sym, case: Mapping[Sym, Sym]) -> Sym:
        return tidied(substituted(expr, self._hearing.known(self._hearing.constants) | dict(case)))

    def _named_values(self, case: Mapping[Sym, Sym]) -> dict[str, Sym]:
        """The definitions that the claim names, as far as the case gives them a value."""
        named = (name for built in self._hearing.built for name in built.names if name in self._definitions)
        exprs = {name: self._definitions[name].expr for name in named}
        values = {name: self._in_case(expr, case) for name, expr in exprs.items() if self._hearing.scope.free(expr)}
        return {name: value for name, value in values.items() if not value.free_symbols}


def _listing(values: Mapping[Sym, Sym]) -> str:
    return ", ".join(f"{name} = {rounded_text(value)}" for name, value in values.items())
