"""The tiling models' own cost formulas, read into SymPy with ceilings relaxed and the chip's parameters symbolic.

No formula is written here. Each function runs the model's code on the leaves of a symbolic graph.
"""

import operator
import re
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

import sympy

from derivations.procedures import STRATEGIES, DecidedShare
from derivations.symbols import Sym, exact, on_numbers
from opt_model.algebra import Graph, Term, evaluate
from opt_model.algebra.formula import Function
from opt_model.attention import pipes
from opt_model.attention.design import laid_out
from opt_model.attention.problem import MAX_HEAD_DIM, Attention
from opt_model.hardware import PARAMETERS, Chip, costs, load_chip
from opt_model.matmul import waves
from opt_model.matmul.core import Core
from opt_model.matmul.problem import Matmul
from opt_model.matmul.work import Work

_FITTED = [name for name, parameter in PARAMETERS.items() if parameter.plausible]
# Fitted constants have no symbol, so no derivation can depend on one.
CHIP_SYMBOLS: dict[str, Sym] = {
    name: sympy.Symbol(name, positive=True) if parameter.least > 0 else sympy.Symbol(name, nonnegative=True)
    for name, parameter in PARAMETERS.items()
    if name not in _FITTED and name != "ddr_unit_gbps"
}
# Sizes of lines and the like only round, and the models test them in Python. So they stay numbers there.
_LEAVES = [
    name for name in CHIP_SYMBOLS if re.fullmatch(r"cores|clock_mhz|cube_k_\w+|\w+_rate|(l0.|l1|l2|ub)_bytes", name)
]


def _on_sympy(operation: Callable[..., Sym]) -> Callable[..., Sym]:
    return lambda *args: operation(*(arg if isinstance(arg, sympy.Basic) else exact(arg) for arg in args))


_RELAXED = {
    name: _on_sympy(operation)
    for name, operation in {
        "add": operator.add,
        "sub": operator.sub,
        "mul": operator.mul,
        "floor_div": operator.truediv,
        "ceil_div": operator.truediv,
        "ratio": operator.truediv,
        "min": sympy.Min,
        "max": sympy.Max,
        "le": lambda a, b: sympy.Piecewise((1, a <= b), (0, True)),
        "select": lambda flag, yes, no: no + flag * (yes - no),
    }.items()
}


def at_nominal_rates(chip: Chip) -> Chip:
    """The chip with no start-up or loss, on which each core moves `ddr_rate` and `l2_rate` bytes a cycle.

    A fitted constant is either a factor, named so that it ends as below, or a cost that its least value switches off.
    """
    neutral: dict[str, Any] = {
        name: 1 if name.endswith(("_efficiency", "_gain", "_usable")) else PARAMETERS[name].least for name in _FITTED
    }
    neutral |= {"core_hbm_rate": chip.ddr_rate, "ddr_unit_gbps": chip.cores * chip.clock_mhz / 1000}
    return replace(chip, **neutral)


def constants_of(chip: Chip) -> dict[Sym, Sym]:
    return {symbol: exact(getattr(chip, name)) for name, symbol in CHIP_SYMBOLS.items()}


def _on_symbolic_chip(formula: Callable[..., Term], count: int) -> Function:
    """`formula(chip, *arguments)` as a function of claims files."""

    def term(names: list[str]) -> Term:
        graph = Graph(symbolic=True)
        leaves: dict[str, Any] = {name: graph.leaf(name) for name in _LEAVES}
        return formula(at_nominal_rates(replace(load_chip(), **leaves)), *map(graph.leaf, names))

    return _relaxed(term, count)


def _layout_bytes(layout: str, memory: str) -> Function:
    """What a shipped attention layout keeps in `memory`, for a block of M x N and a head dim of D."""

    def term(names: list[str]) -> Term:
        graph, problem = Graph(), Attention(256, buffer_layout=layout)
        m, n, d = (graph.leaf(name, (1, MAX_HEAD_DIM)) for name in names)
        dims: dict[str, Any] = {"head_dim": d, "v_dim": d}
        _, allocation = laid_out(replace(problem.call(), **dims), problem.layout, load_chip(), m, n, {})
        return allocation.memories[memory][0]

    return _relaxed(term, 3)


def _relaxed(term: Callable[[list[str]], Term], count: int) -> Function:
    @cache
    def general() -> tuple[list[Sym], Sym]:
        slots = {f"#{i}": sympy.Dummy(positive=True) for i in range(count)}
        return list(slots.values()), sympy.S(evaluate([term(list(slots))], CHIP_SYMBOLS | slots, _RELAXED)[0])

    def call(*args: Sym) -> Sym:
        slots, expr = general()
        return expr.xreplace(dict(zip(slots, args, strict=True)))

    return Function(on_numbers(call), count, count)


def _tile(chip: Chip, m: Term, n: Term, k: Term, missed: Term = 0, l1_k: Term = 0, dtype: str = "bf16") -> Work:
    """One output tile of a large, aligned matmul. `missed` is the share of its inputs that comes from HBM."""
    gemm, chunk = Matmul(4096, 4096, 4096, dtype=dtype).gemm(), k if l1_k == 0 else l1_k
    core = Core(base_k=chunk, l1_k=chunk, l1_buffers=2, l0_buffers=2, l0c_buffers=2, via_ub=0)
    input_bytes = gemm.a.stored_bytes(m, k) + gemm.b.stored_bytes(n, k)
    return waves.tile_work(chip, gemm, core, (m, n), k, waves.Streams(), missed * input_bytes)


def _block_load(chip: Chip, n: Term, d: Term, missed: Term) -> Term:
    kv_bytes = 2 * pipes.operand_bytes(n, d, 16)
    return costs.core_read_cycles(chip, kv_bytes, missed * kv_bytes, 0)


def _block_fixpipe(chip: Chip, m: Term, n: Term, d: Term) -> Term:
    return pipes.drain_cycles(chip, sum(pipes.result_bytes(m * n, m, d)), 0)


def _aligned(strategy: Any) -> Function:
    def call(*args: Sym) -> Sym:
        flops = 2 / model_functions()["tile_cube"].build(*[sympy.S.One] * 3)
        rates = (CHIP_SYMBOLS[name] for name in ("l2_rate", "ddr_rate", "l0c_bytes"))
        return strategy(*args, CHIP_SYMBOLS["cores"], flops, *rates)

    return Function(on_numbers(call), 6, 6)


@cache
def model_functions() -> dict[str, Function]:
    """The model's named quantities. Times are in cycles, and inputs and outputs take 16 bits."""
    return {
        "tile_cube": _on_symbolic_chip(lambda chip, m, n, k: _tile(chip, m, n, k).cube, 3),
        "tile_cube_fp8": _on_symbolic_chip(lambda chip, m, n, k: _tile(chip, m, n, k, dtype="fp8").cube, 3),
        "tile_load": _on_symbolic_chip(lambda chip, m, n, k, missed: _tile(chip, m, n, k, missed).mte2, 4),
        "tile_load_in_chunks": _on_symbolic_chip(lambda chip, *args: _tile(chip, *args).mte2, 5),
        "tile_mte1": _on_symbolic_chip(lambda chip, m, n, k: _tile(chip, m, n, k).mte1, 3),
        "tile_write": _on_symbolic_chip(lambda chip, m, n: _tile(chip, m, n, 16).fixpipe, 2),
        "core_read": _on_symbolic_chip(lambda chip, total, missed: costs.core_read_cycles(chip, total, missed, 1), 2),
        "chip_read": _on_symbolic_chip(costs.shared_read_cycles, 2),
        "block_cube": _on_symbolic_chip(lambda chip, m, n, d: pipes.product_cycles(m * n, d, d, chip.cube_k_fp16), 3),
        "block_load": _on_symbolic_chip(_block_load, 3),
        "block_fixpipe": _on_symbolic_chip(_block_fixpipe, 3),
        "published_l1": _layout_bytes("published-separate", "l1"),
        "published_ub_separate": _layout_bytes("published-separate", "ub"),
        "published_ub_shared": _layout_bytes("published-shared", "ub"),
        DecidedShare.label: Function(on_numbers(DecidedShare), 4, 4),
    } | {strategy.label: _aligned(strategy) for strategy in STRATEGIES}
