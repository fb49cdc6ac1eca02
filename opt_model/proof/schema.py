"""The certificate file, as docs/certificates.md specifies it, and the limits on reading one."""

from string import ascii_letters
from typing import Annotated, Any

import msgspec

from opt_model.errors import InputError, shown

FORMAT = 1
LEAF = "."
VARIABLE_LETTERS = ascii_letters  # in a tree, the n-th letter halves the n-th variable
MAX_BYTES = 64 << 20
MAX_VALUES = 1 << 20  # JSON values outside the trees

Name = Annotated[str, msgspec.Meta(max_length=400)]


class PlanField(msgspec.Struct, frozen=True):
    node: int
    labels: list[str]


class Constraint(msgspec.Struct, frozen=True):
    name: Name
    node: int


class StoredModel(msgspec.Struct, frozen=True):
    name: Name
    variables: list[tuple[Name, int, int]]  # the first nodes
    nodes: list[list[str | int]]  # the others: ["const", value], or an operation and its operands' numbers
    constraints: list[Constraint]
    cost: int
    fields: dict[str, PlanField]


class Branch(msgspec.Struct, frozen=True):
    model: StoredModel
    tree: str


class Certificate(msgspec.Struct, frozen=True):
    format: int
    operator: Name
    problem: dict[str, Any]
    chip: dict[str, Any]
    pins: dict[str, int | str]
    target: Name | None
    subject_sha256: str
    cycles: int | None  # None claims that there is no legal plan
    plan: dict[str, int | str] | None
    branch: int | None
    point: dict[str, int] | None
    branches: Annotated[list[Branch], msgspec.Meta(min_length=1, max_length=256)]


class _Version(msgspec.Struct):
    format: int


def parse(text: str) -> Certificate:
    # Small values take a hundred times their text in memory, so they are counted before any is built.
    if text.count(",") + text.count("[") > MAX_VALUES:
        raise InputError(f"it holds more than the limit of {MAX_VALUES:,} values")
    try:
        if (version := msgspec.json.decode(text, type=_Version).format) != FORMAT:
            raise InputError(f"its format {shown(version)} is unknown to this release, which reads {FORMAT}")
        return msgspec.json.decode(text, type=Certificate)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(str(error)[:200]) from None
