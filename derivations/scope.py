"""What the names of one claims file mean: its constants, variables and definitions, as SymPy expressions."""

from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

import sympy

from derivations import symbols
from derivations.model import CHIP_SYMBOLS, constants_of, model_functions
from derivations.sheet import Sheet, Source, Variable, listed
from derivations.symbols import Sym, exact, is_condition, substituted
from opt_model.algebra.formula import Function, Target, parse
from opt_model.errors import InputError, shown, unknown
from opt_model.hardware import PARAMETERS, Chip, load_chip
from opt_model.layouts.layout import naming


class Built(NamedTuple):
    """A formula, with what it took to build it."""

    expr: Sym
    names: tuple[str, ...]
    solved: tuple[tuple[Sym, Sym, Sym], ...]  # each equation, its unknown and its solution


_solution = cache(symbols.solution)


class Scope:
    """Definitions are built when a claim first needs them, and may use only those above them."""

    def __init__(self, sheet: Sheet, chip: Chip) -> None:
        self.sheet = sheet
        self.variables = {_symbol(name, variable): variable for name, variable in sheet.variables.items()}
        self._leaves = CHIP_SYMBOLS | {symbol.name: symbol for symbol in self.variables}
        self._defined: dict[str, Built] = {}
        self._uses: dict[str, tuple[str, ...]] = {}
        for name, source in sheet.define.items():
            with naming(f"definition {name}"):
                self._uses[name] = parse(source).names
                if later := [
                    used
                    for used in self._uses[name]
                    if used in sheet.define and (used == name or used not in self._uses)
                ]:
                    raise InputError(f"it uses {later[0]}, which must be defined above it")
        self.on_chip = constants_of(chip)
        self._chip = chip
        with naming("[chip]"):
            self.constants = self.changed(self.on_chip, sheet.chip)
        with naming("assume"):
            self.assumptions = [self.build(source).expr for source in listed(sheet.assume)]
            if not all(map(is_condition, self.assumptions)):
                raise InputError("each assumption must be a comparison")

    def changed(self, constants: dict[Sym, Sym], changes: Mapping[str, Source]) -> dict[Sym, Sym]:
        """`constants`, or those of the SoC that `base` names, with each change made in turn."""
        entries = dict(changes)
        if (base := entries.pop("base", None)) is not None:
            if Path(str(base)).suffix:  # a claims file may be a stranger's, so it opens no other file
                raise InputError(f"base must be the name of a SoC, not {shown(base)}")
            constants = constants_of(load_chip(str(base)))
        values = {symbol.name: value for symbol, value in constants.items()}
        for name, source in entries.items():
            if name not in PARAMETERS:
                raise unknown("chip parameter", name, values)
            with naming(name):
                if name not in values:
                    raise InputError("derivations use the nominal rates, so they do not read it")
                value = parse(source).build(Target(exact, symbols.OPERATORS, symbols.FUNCTIONS), values)
                if is_condition(value) or not value.is_Rational:
                    raise InputError("it must be a whole number or a fraction")
                self._chip.with_parameters({name: int(value) if value.is_Integer else float(value)})
                values[name] = value
        return {CHIP_SYMBOLS[name]: value for name, value in values.items()}

    def definitions(self, names: Iterable[str]) -> dict[str, Built]:
        """The definitions behind `names`, in the file's order."""
        needed = set(names)
        for name in reversed(self._uses):
            if name in needed:
                needed.update(self._uses[name])
        ordered = [name for name in self._uses if name in needed]
        for name in ordered:
            if name not in self._defined:
                with naming(f"definition {name}"):
                    self._defined[name] = self._built(self.sheet.define[name], {})
        return {name: self._defined[name] for name in ordered}

    def build(self, source: Source, extra: Mapping[str, Sym] | None = None) -> Built:
        self.definitions(parse(source).names)
        return self._built(source, extra or {})

    def _built(self, source: Source, extra: Mapping[str, Sym]) -> Built:
        solved = []

        def solve(equation: Sym, unknown: Sym) -> Sym:
            solved.append((equation, unknown, _solution(equation, unknown)))
            return solved[-1][2]

        formula = parse(source)
        known = dict.fromkeys(self.sheet.define) | self._leaves | dict(extra)
        for name in formula.names:
            if name in self._defined:
                known[name] = self._defined[name].expr
            elif name in PARAMETERS and name not in known:
                raise InputError(f"derivations use the nominal rates, so they cannot read {name}")
        functions = symbols.FUNCTIONS | model_functions() | {"solve": Function(solve, 2, 2)}
        expr = formula.build(Target(exact, symbols.OPERATORS, functions), known)
        return Built(expr, formula.names, tuple(solved))

    def free(self, *exprs: Sym) -> dict[Sym, Variable]:
        """The variables that `exprs` depend on, in the file's order."""
        used = set().union(*(expr.free_symbols for expr in exprs))
        return {symbol: variable for symbol, variable in self.variables.items() if symbol in used}

    def ranges(self, *exprs: Sym) -> list[Sym]:
        """The declared ends of each variable of `exprs`, as conditions."""
        return [
            relation(symbol, exact(end), evaluate=False)
            for symbol, variable in self.free(*exprs).items()
            for relation, end in ((sympy.Ge, variable.least), (sympy.Le, variable.most))
            if end is not None
        ]

    def admits(self, symbol: Sym, value: Sym) -> bool:
        variable = self.variables[symbol]
        in_range = all(substituted(end, {symbol: value}) for end in self.ranges(symbol))
        on_step = not variable.step or (value / variable.step).is_Integer
        return bool(in_range and on_step and (value > 0 or variable.least is not None))


def _symbol(name: str, variable: Variable) -> Sym:
    least = variable.least
    sign = "positive" if least is None or least > 0 else "nonnegative" if least == 0 else "real"
    return sympy.Symbol(name, **dict.fromkeys([sign] + ["integer"] * bool(variable.step), True))
