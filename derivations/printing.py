"""SymPy expressions as text in the language of claims files, and as LaTeX."""

import sympy
from sympy.printing.latex import LatexPrinter
from sympy.printing.precedence import PRECEDENCE
from sympy.printing.str import StrPrinter

from derivations.finding import Step, number_text
from derivations.procedures import Procedure
from derivations.symbols import Sym, is_condition, opaque_parts
from opt_model.errors import InputError

_LARGEST = 1e300
_SHORT = 40  # operations; a longer formula is not worth rearranging


def _is_clumsy(number: Sym) -> bool:
    return bool(number.is_Rational and number.q > 1 and abs(number.p) > 8 and max(number.q, abs(number.p)) > 32)


def _decimal(expr: Sym) -> Sym:
    """1215/13 reads better as 93.462."""
    if expr.is_Rational:
        return sympy.Float(expr, 5) if _is_clumsy(expr) else expr
    return expr


class _Text(StrPrinter):  # type: ignore[misc]
    def _print_Root(self, expr: Sym) -> str:
        radicand, degree = expr.args
        return f"sqrt({self._print(radicand)})" if degree == 2 else f"(({self._print(radicand)})**(1/{degree}))"

    def _print_Function(self, expr: Sym) -> str:
        if isinstance(expr, Procedure):
            return f"{expr.label}({self.stringify(expr.args[:6], ', ')})"
        return f"{expr.func.__name__.replace('ceiling', 'ceil')}({self.stringify(expr.args, ', ')})"

    def _print_LatticeOp(self, expr: Sym) -> str:
        return f"{expr.func.__name__.lower()}({self.stringify(sorted(expr.args, key=sympy.default_sort_key), ', ')})"

    def _print_Relational(self, expr: Sym) -> str:
        return f"{self._print(_decimal(expr.lhs))} {expr.rel_op} {self._print(_decimal(expr.rhs))}"

    def _print_And(self, expr: Sym) -> str:
        return " and ".join(f"({self._print(a)})" if isinstance(a, sympy.Or) else self._print(a) for a in expr.args)

    def _print_Or(self, expr: Sym) -> str:
        return " or ".join(map(self._print, expr.args))

    def _print_Not(self, expr: Sym) -> str:
        return f"not {self.parenthesize(expr.args[0], PRECEDENCE['Atom'])}"

    def _print_Piecewise(self, expr: Sym) -> str:
        *cases, (last, _) = expr.args
        return f"({''.join(f'{self._print(a)} if {self._print(test)} else ' for a, test in cases)}{self._print(last)})"

    def _print_Float(self, expr: Sym) -> str:
        return number_text(float(expr))


class _Latex(LatexPrinter):  # type: ignore[misc]
    def _print_Symbol(self, expr: Sym, style: str = "plain") -> str:
        name: str = expr.name.replace("_", r"\_")
        return name if len(name) == 1 else r"\rho" if name == "rho" else rf"\mathit{{{name}}}"

    def _print_Root(self, expr: Sym, exp: str | None = None) -> str:
        radicand, degree = expr.args
        root = rf"\sqrt{'' if degree == 2 else [degree]}{{{self._print(radicand)}}}"
        return root if exp is None else rf"\left({root}\right)^{{{exp}}}"

    def _print_Function(self, expr: Sym, exp: str | None = None) -> str:
        if not isinstance(expr, Procedure):
            return str(super()._print_Function(expr, exp))
        call = rf"{self._print(sympy.Symbol(expr.label))}\left({', '.join(map(self._print, expr.args[:6]))}\right)"
        return call if exp is None else f"{call}^{{{exp}}}"


def text(expr: Sym) -> str:
    return str(_Text().doprint(expr))


def as_number(value: Sym) -> float:
    if abs(value) > _LARGEST:
        raise InputError(f"a value is over the limit of {_LARGEST:g}")
    return int(value) if value.is_Integer and abs(value) < 2**63 else float(value)


def rounded_text(expr: Sym) -> str:
    return number_text(as_number(expr)) if not is_condition(expr) and expr.is_comparable else text(expr)


def step(label: str, expr: Sym, name: str = "") -> Step:
    latex = _Latex({"mul_symbol": r"\,"}).doprint
    left, latex_left = (f"{name} = ", f"{latex(sympy.Symbol(name))} = ") if name else ("", "")
    return Step(label, left + text(expr), latex_left + latex(expr))


def tidied(expr: Sym) -> Sym:
    """The shortest of a few equal forms."""
    if is_condition(expr) or expr.is_Atom or expr.count_ops() > _SHORT:
        return expr
    extremes = expr.atoms(sympy.Max, sympy.Min)
    expr = expr.xreplace({each: each.func(*map(tidied, each.args), evaluate=False) for each in extremes})
    masks = {part: sympy.Dummy() for part in opaque_parts(expr)}
    plain, parts = expr.xreplace(masks), {mask: part for part, mask in masks.items()}
    if any(power.exp.is_Rational and abs(power.exp) > 3 for power in plain.atoms(sympy.Pow)):
        return expr
    factored = sympy.factor(plain)
    shortest = min((plain, factored, sympy.expand(factored)), key=lambda form: form.count_ops())
    return expr if shortest is plain else shortest.xreplace(parts)
