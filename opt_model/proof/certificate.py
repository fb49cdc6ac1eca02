"""Writing a closed proof as a certificate."""

from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import sha256
from math import inf
from typing import Any

import msgspec
import numpy as np

from opt_model.algebra import Expr, Model, Pins, Term
from opt_model.algebra.expr import reachable
from opt_model.errors import InputError
from opt_model.hardware import Chip
from opt_model.problem import Problem
from opt_model.proof import schema
from opt_model.proof.prover import Incumbent
from opt_model.proof.tree import Tree


@dataclass(frozen=True)
class Proof:
    """Closed trees: no leaf holds a legal point that costs less than `best`, or any at all if there is no best."""

    trees: Sequence[Tree]
    best: Incumbent | None

    @property
    def boxes(self) -> int:
        return sum((tree.size + 1) // 2 for tree in self.trees)


def certificate_json(proof: Proof, problem: Problem, chip: Chip, pins: Pins, target: str | None) -> str:
    best = proof.best
    subject = problem.operator, problem.to_record(), chip.to_dict(), dict(pins), target
    certificate = schema.Certificate(
        schema.FORMAT,
        *subject,
        subject_sha256=subject_digest(*subject),
        cycles=best.cost if best else None,
        plan=proof.trees[best.branch].model.plan_at(best.point) if best else None,
        branch=best.branch if best else None,
        point=dict(best.point) if best else None,
        branches=[
            schema.Branch(stored(tree.model), tree_letters(tree, best.cost if best else inf)) for tree in proof.trees
        ],
    )
    data = msgspec.json.encode(certificate) + b"\n"
    if len(data) > schema.MAX_BYTES:
        raise InputError(f"the certificate would be over the limit of {schema.MAX_BYTES >> 20} MiB")
    return data.decode()


def subject_digest(*subject: Any) -> str:
    return sha256(msgspec.json.encode(subject, order="sorted")).hexdigest()


def stored(model: Model) -> schema.StoredModel:
    """The model as numbered nodes. Equal models give equal records."""
    numbers: dict[Term, int] = {variable.leaf: i for i, variable in enumerate(model.variables)}
    nodes: list[list[str | int]] = []

    def number(term: Term) -> int:
        if term not in numbers:
            nodes.append([term.op, *map(number, term.args)] if isinstance(term, Expr) else ["const", int(term)])
            numbers[term] = len(numbers)
        return numbers[term]

    flags = [constraint.holds for constraint in model.constraints]
    for node in reachable([model.cost, *flags, *(field.term for field in model.fields.values())]):
        number(node)
    return schema.StoredModel(
        name=model.name,
        variables=[(variable.leaf.name, *variable.leaf.span) for variable in model.variables],
        constraints=[schema.Constraint(each.name, number(each.holds)) for each in model.constraints],
        cost=number(model.cost),
        fields={name: schema.PlanField(number(each.term), list(each.labels)) for name, each in model.fields.items()},
        nodes=nodes,
    )


def tree_letters(tree: Tree, cutoff: float) -> str:
    if len(tree.leaves) > len(schema.VARIABLE_LETTERS):
        raise InputError(f"a certificate holds at most {len(schema.VARIABLE_LETTERS)} variables")
    alphabet = np.frombuffer((schema.LEAF + schema.VARIABLE_LETTERS).encode(), np.uint8)
    return alphabet[tree.level_order(cutoff) + 1].tobytes().decode()
