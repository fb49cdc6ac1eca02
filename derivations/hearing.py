"""A claim with all its formulas built. Building finds every fault of the input, before any work is done."""

import re
from collections.abc import Mapping
from fractions import Fraction

import sympy

from derivations.deciding import fixed_by
from derivations.printing import tidied
from derivations.scope import Built, Scope
from derivations.sheet import Claim, Source, listed
from derivations.stated import NUMBER, numbers_in
from derivations.symbols import Sym, is_condition, substituted
from opt_model.algebra.formula import Call, parse
from opt_model.errors import InputError, shown
from opt_model.layouts.layout import naming

_COMPARISONS = ("<", "<=", ">", ">=", "==")


class Hearing:
    def __init__(self, scope: Scope, claim: Claim) -> None:
        self.scope, self.claim = scope, claim
        self.stated = str(claim.stated)
        self.built: list[Built] = []
        with naming(f"claim {claim.id}"):
            self.constants = scope.changed(scope.constants, claim.chip)
            self.printed = numbers_in(self.stated)
            self._stated_names = {f"stated_{i}": number.value for i, number in enumerate(self.printed, 1)}
            if self.printed:
                self._stated_names["stated"] = self.printed[0].value
            self.values = [self._build("value", source, False) for source in listed(claim.value)]
            self.states_formula = len(self.values) == 1 and self._is_formula()
            if self.states_formula:
                self._stated_names["stated"] = self._build("stated", self.stated, False)
            self._assumed = [self._build("assume", source, True) for source in listed(claim.assume)]
            self.only_if = [self._build("only_if", source, True) for source in listed(claim.only_if)]
            self.goal = self._goal()  # what must always be true; None if numbers are compared
            self.relaxed = self._build("relaxed", claim.relaxed, True) if claim.relaxed else self.goal
            self.premises = self.premises_of(*self.values, *[self.goal] * (self.goal is not None))
            self.shown = [(source, self._build("show", source, None)) for source in listed(claim.show)]

    @property
    def needs(self) -> str:
        """The assumption that the document omits, if the claim names one."""
        return self.claim.needs or " and ".join(listed(self.claim.only_if))

    def definitions(self) -> dict[str, Built]:
        return self.scope.definitions(name for built in self.built for name in built.names)

    def chip_symbols(self) -> list[Sym]:
        used = set().union(*(expr.free_symbols for expr in (*(built.expr for built in self.built), *self.premises)))
        return [symbol for symbol in self.constants if symbol in used]

    def premises_of(self, *exprs: Sym) -> list[Sym]:
        """The claim's assumptions, and those of the file that bear on `exprs`, directly or through one another."""
        shared = self.scope.assumptions
        chosen = self._assumed + [premise for premise in shared if not self.scope.free(premise)]
        while True:
            used = self.scope.free(*exprs, *chosen)
            if not (more := [each for each in shared if each not in chosen and used.keys() & each.free_symbols]):
                return chosen
            chosen += more

    def values_at(self, constants: dict[Sym, Sym], case: Mapping[Sym, Sym] | None = None) -> list[Sym]:
        """NaN where an equation behind a value has no positive solution, as on a chip without the path in question."""
        known = self.known(constants) | dict(case or {})
        solved = (each for built in (*self.definitions().values(), *self.built) for each in built.solved)
        if any(unknown.is_positive and substituted(root, known).is_negative for _, unknown, root in solved):
            return [sympy.nan] * len(self.values)
        return [tidied(substituted(value, known)) for value in self.values]

    def known(self, constants: dict[Sym, Sym]) -> dict[Sym, Sym]:
        """`constants`, and the variables that the assumptions fix."""
        premises = [substituted(premise, constants) for premise in self.premises_of(*self.values)]
        return constants | fixed_by(self.scope, premises)[0]

    def _build(self, key: str, source: Source, condition: bool | None) -> Sym:
        with naming(key):
            built = self.scope.build(source, self._stated_names)
            if condition not in (None, is_condition(built.expr)):
                raise InputError(f"{shown(source)} must be " + ("a comparison" if condition else "a quantity"))
        self.built.append(built)
        return built.expr

    def _is_formula(self) -> bool:
        """`stated` is a formula such as 8192/Mix_bw, or else a text with numbers such as ~6 or M<=64."""
        if not self.stated or NUMBER.fullmatch(self.stated):
            return False
        try:
            tree = parse(self.stated).tree
        except InputError as error:
            if re.search(r"[*+^]|\w\(", self.stated):
                raise InputError(f"stated: {error}") from None
            return False
        if isinstance(tree, str):  # beside a statement, a word such as "always" only describes it
            return not (self.claim.holds or self.claim.exists)
        return not isinstance(tree, Fraction) and not (isinstance(tree, Call) and tree.name in _COMPARISONS)

    def _goal(self) -> Sym:
        if self.claim.holds:
            return self._build("holds", self.claim.holds, True)
        if self.claim.exists:
            return ~self._build("exists", self.claim.exists, True)
        if self.states_formula:
            return sympy.Eq(self.values[0], self._stated_names["stated"], evaluate=False)
        if re.search("[<>\u2264\u2265]", self.stated):
            raise InputError(f'stated is a bound; say how to read it, as in holds = "{self.claim.value} < stated"')
        read = {name for built in self.built for name in built.names}
        self.printed = [number for i, number in enumerate(self.printed, 1) if f"stated_{i}" not in read]
        if len(self.printed) != len(self.values):
            counts = f"stated has {len(self.printed)} numbers and value has {len(self.values)}"
            raise InputError(f"{counts}; write each number without separators, as in 16384")
        if not (self.needs or self.scope.free(*self.values_at(self.constants))):
            return None
        pairs = zip(self.values, self.printed, strict=True)
        return sympy.And(*(sympy.Eq(value, number.value, evaluate=False) for value, number in pairs))
