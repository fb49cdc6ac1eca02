"""Do the tests notice a broken capacity, rule, interval or checker step?

python benchmarks/mutation.py [WORD]

Each fault is put, alone, into a temporary copy of the tree, and that area's tests run until the first fails.
WORD keeps the faults whose description has it. The exit status is 1 if a fault survives that changes behaviour.
"""

import ast
import multiprocessing
import os
import resource
import shutil
import sys
import tempfile
from collections import Counter
from importlib.util import cache_from_source
from pathlib import Path
from typing import NamedTuple

import ortools.sat.python.cp_model_helper  # noqa: F401  (imported once, before the forks)
import pytest

ROOT = Path(__file__).resolve().parent.parent
CPU_SECONDS, MEMORY_BYTES = 90, 3 << 30  # a broken prover may never end

MATMUL = [f"matmul/{name}.py" for name in ("core", "asw", "stream_k", "batched")]
MATMUL_TESTS = ("tests/matmul/test_constraints.py",)
LAYOUT_TESTS = ("tests/layouts", "tests/attention/test_problem.py", "tests/attention/test_region.py")
PROOF_TESTS = ("tests/proof",)
INTERVAL_TESTS = ("tests/algebra/test_readers.py", "tests/proof/test_rules.py")
PAIRS = [("min", "max"), ("least", "most"), ("LOWER", "UPPER"), ("end", "other")]
PAIRS += [(f"{name}lo", f"{name}hi") for name in ("", "a_", "b_", "no_")]
OPPOSITE = dict(PAIRS) | {second: first for first, second in PAIRS}

# Faults that are not a rejection or an interval's end: the text in the checker, and what replaces it.
CHECKER_EDITS = [
    ("    _check_plan(certificate, roots)\n", ""),
    ("[0] >= cycles", "[0] >= cycles - 1"),
    ("[0] >= cycles", "[1] >= cycles"),
    ("(lo == 0) & (hi == 0)", "lo == 0"),
    ("== (0, 0) for", "[0] == 0 for"),
    ("closed.all()", "closed.any()"),
    ("= middle + 1", "= middle + 2"),
    ("if waiting >= batch or not stack", "if waiting >= batch"),
    ("leaves[i : i + batch]", "leaves[i : i + batch - 1]"),
    ("zip(certificate.branches, roots, strict=True))", "zip(certificate.branches[:1], roots))"),
    ("signed = root[operands[0]][0] < 0 or", "signed ="),
    ("< 0 or root[operands[1]][0] < 0", "< 0"),
    ("not _fits_int64(root),", "False,"),
]

# Faults that no test can notice: a part of the description, and why.
HARMLESS = {
    "yes if flag[{0 -> 1}]": "the flag has one value there",
    "(within)[{0 -> 1}]": "a table's entries are constants",
}


class Mutant(NamedTuple):
    kind: str
    path: str
    description: str
    source: str
    tests: tuple[str, ...]


def loosened_capacities(node):
    if isinstance(node, ast.Call) and getattr(node.func, "attr", "") in ("occupy", "fits"):
        yield node.args[-1], f"({ast.unparse(node.args[-1])}) + 1"


def dropped_rules(node):
    if isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "require":
        yield node.args[1], "1"


def swapped_ends(node):
    if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load) and node.id in OPPOSITE:
        yield node, OPPOSITE[node.id]
    elif isinstance(node, ast.Subscript) and getattr(node.slice, "value", None) in (0, 1):
        yield node.slice, str(1 - node.slice.value)


def dropped_rejections(node):
    if isinstance(node, ast.If) and isinstance(node.body[0], ast.Raise):
        either = isinstance(node.test, ast.BoolOp) and isinstance(node.test.op, ast.Or)
        yield from ((condition, "False") for condition in (node.test.values if either else [node.test]))


def mutated(root, kind, edits_of, path, tests, within=None):
    """Each edit of a file, or of the functions in it that `within` names."""
    text = (root / "opt_model" / path).read_bytes()
    lines, tree = text.splitlines(keepends=True), ast.parse(text)
    scopes = [tree] if within is None else [node for node in ast.walk(tree) if getattr(node, "name", "") in within]
    assert within is None or len(scopes) == len(within), f"{path} lacks one of {within}"
    for old, new in (edit for scope in scopes for node in ast.walk(scope) for edit in edits_of(node)):
        start = sum(map(len, lines[: old.lineno - 1])) + old.col_offset
        end = sum(map(len, lines[: old.end_lineno - 1])) + old.end_col_offset
        before, after = text[:start].decode(), text[end:].decode()
        marked = f"{before.rsplit(chr(10))[-1]}{{{ast.unparse(old)} -> {new}}}{after.splitlines()[0]}"
        yield Mutant(kind, path, f"{path}:{old.lineno} {marked.strip()}", before + new + after, tests)


def mutants(root):
    for path, tests in [*((path, MATMUL_TESTS) for path in MATMUL), ("layouts/allocation.py", LAYOUT_TESTS)]:
        yield from mutated(root, "capacity", loosened_capacities, path, tests)
        yield from mutated(root, "other constraint", dropped_rules, path, tests)
    for path, tests, within in (
        ("algebra/intervals.py", INTERVAL_TESTS, None),
        ("algebra/boxes.py", INTERVAL_TESTS, ("_instructions", "_division", "_TableRange")),
        ("proof/checker.py", PROOF_TESTS, ("_apply", "_table_range")),
    ):
        yield from mutated(root, "interval rule", swapped_ends, path, tests, within)
    for path in ("proof/checker.py", "verifying.py"):
        yield from mutated(root, "checker step", dropped_rejections, path, PROOF_TESTS)
    text = (root / "opt_model/proof/checker.py").read_text()
    for old, new in CHECKER_EDITS:
        assert text.count(old) == 1, f"the checker no longer has {old!r} once"
        description = f"proof/checker.py {{{old.strip()} -> {new}}}"
        yield Mutant("checker step", "proof/checker.py", description, text.replace(old, new), PROOF_TESTS)


def run_tests(root, tests):
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    os.chdir(root)
    os.environ["PYTHONPATH"] = str(root)
    sys.path.insert(0, str(root))
    for stream in (sys.stdout, sys.stderr):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    sys.exit(pytest.main(["-x", "-q", "--tb=no", "--failed-first", *tests]))


def tests_pass(root, tests):
    process = multiprocessing.get_context("fork").Process(target=run_tests, args=(root, tests))
    process.start()
    process.join()
    return process.exitcode == 0


def survives(root, mutant):
    path = root / "opt_model" / mutant.path
    original = path.read_text()

    def write(source):
        path.write_text(source)
        Path(cache_from_source(path)).unlink(missing_ok=True)  # two versions can share a size and a second

    compile(mutant.source, path, "exec")
    write(mutant.source)
    passed = tests_pass(root, mutant.tests)
    write(original)
    return passed


def main(word=""):
    outcomes = Counter()
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        for name in ("opt_model", "derivations", "tests", "benchmarks"):
            shutil.copytree(ROOT / name, root / name, ignore=shutil.ignore_patterns("__pycache__"))
        shutil.copy(ROOT / "pyproject.toml", root)
        chosen = [mutant for mutant in mutants(root) if word in f"{mutant.kind} {mutant.description}"]
        for tests in {mutant.tests for mutant in chosen}:
            if not tests_pass(root, tests):
                return f"{' '.join(tests)} must pass before anything is broken"
        for mutant in chosen:
            outcome = "noticed"
            if survives(root, mutant):
                reason = next((why for part, why in HARMLESS.items() if part in mutant.description), None)
                outcome = "harmless" if reason else "survived"
                print(f"{outcome}: {mutant.description}" + f" ({reason})" * bool(reason), flush=True)
            outcomes[mutant.kind, outcome] += 1
    print(f"{'':<18} {'noticed':>8} {'harmless':>9} {'survived':>9}")
    for kind in dict.fromkeys(mutant.kind for mutant in chosen):
        print(
            f"{kind:<18} {outcomes[kind, 'noticed']:>8} {outcomes[kind, 'harmless']:>9} {outcomes[kind, 'survived']:>9}"
        )
    return any(outcome == "survived" for _, outcome in outcomes)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
