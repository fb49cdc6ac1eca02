"""The layout type, and the file format that docs/layouts.md specifies."""

import json
import keyword
import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from opt_model.algebra.formula import Formula, parse
from opt_model.errors import InputError, flag, one_of, shown, unknown, whole
from opt_model.files import StrPath, read_toml

FORMAT = 1
MEMORIES = ("l0a", "l0b", "l0c", "l1", "ub")
KINDS = ("chip", "implementation")
MAX_ENTRIES = 200  # in each section
MAX_VARIABLES = 8
MAX_TEXT = 300

_SHIPPED = Path(__file__).with_name("shipped")
_SECTIONS = ("parameters", "variables", "define", "pipeline", "share", "buffer", "limit")

T = TypeVar("T")


class Variable(NamedTuple):
    name: str
    least: Formula
    most: Formula
    step: Formula
    powers_of_two: bool


@dataclass(frozen=True)
class Buffer:
    name: str
    memory: str
    count: Formula
    size: Formula  # bytes in one slot
    group: str  # the buffers of a group take turns in the same bytes


@dataclass(frozen=True)
class Limit:
    """Either a condition, or a number of bytes with the room that it has."""

    name: str
    kind: str
    reason: str
    formula: Formula
    capacity: Formula | None


@dataclass(frozen=True)
class Layout:
    source: str  # a shipped layout's name, or the path that was given
    name: str
    aligned: bool
    parameters: tuple[tuple[str, int], ...]
    variables: tuple[Variable, ...]
    maximise: Formula | None
    definitions: tuple[tuple[str, Formula], ...]
    pipeline: tuple[tuple[str, Formula], ...]
    shares: tuple[tuple[str, Formula], ...]  # a group shares only while its condition holds
    buffers: tuple[Buffer, ...]
    limits: tuple[Limit, ...]
    table: Mapping[str, Any] = field(compare=False, repr=False)  # as it was written

    @property
    def record(self) -> dict[str, Any]:
        """The table, with the name that its file may have lent it."""
        return {"format": FORMAT, "name": self.name} | dict(self.table)


@contextmanager
def naming(*places: str) -> Iterator[None]:
    """Says where bad input was found."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{', '.join(places)}: {error}") from None


@cache
def shipped_names() -> tuple[str, ...]:
    return tuple(sorted(path.stem for path in _SHIPPED.glob("*.toml")))


@cache
def shipped(name: str) -> Layout:
    return layout_from_table(read_toml(_SHIPPED / f"{one_of('layout', name, shipped_names())}.toml"), name)


def load_layout(name_or_path: StrPath, offered: Collection[str]) -> Layout:
    """One of the `offered` shipped layouts, or else a file."""
    if not isinstance(name_or_path, str | os.PathLike) or not str(name_or_path).isprintable():
        raise InputError(f"a layout is given by its name or its file, not {shown(name_or_path)}")
    text = os.fspath(name_or_path)
    if (name := text.strip().lower()) in offered:
        return shipped(name)
    if not (os.path.exists(text) or os.sep in text or "." in text):
        raise unknown("layout", text, offered)
    return layout_from_table(read_toml(text), text)


def layout_from_table(table: object, source: str) -> Layout:
    with naming(source):
        if isinstance(table, dict) and (version := whole("format", table.get("format", FORMAT))) != FORMAT:
            raise InputError(f"its format {shown(version)} is unknown to this release, which reads {FORMAT}")
        top = _table(table, ("format", "name", "description", "aligned", "maximise", *_SECTIONS))
        if not isinstance(top.get("description", ""), str):
            raise InputError(f"description must be text, not {shown(top['description'])}")
        with naming("maximise"):
            maximise = parse(top["maximise"]) if "maximise" in top else None
        layout = Layout(
            source=source,
            name=_text("name", top.get("name", Path(source).stem)),
            aligned=flag("aligned", top.get("aligned", True)),
            parameters=_named(top, "parameters", lambda name, value: (name, _parameter(name, value))),
            variables=_named(top, "variables", _variable),
            maximise=maximise,
            definitions=_named(top, "define", _named_formula),
            pipeline=_named(top, "pipeline", _named_formula),
            shares=_named(top, "share", _named_formula),
            buffers=_listed(top, "buffer", _buffer),
            limits=_listed(top, "limit", _limit),
            table=top,
        )
        _check_whole(layout)
    return layout


def layout_text(table: Mapping[str, Any], comments: Iterable[str] = ()) -> str:
    """A layout's record as TOML."""

    def value(item: object) -> str:
        if isinstance(item, dict):
            return f"{{ {', '.join(pairs(item))} }}"
        return json.dumps(item, ensure_ascii=False).replace("\x7f", r"\u007f")  # TOML, unlike JSON, escapes DEL

    def pairs(entries: Mapping[str, Any]) -> list[str]:
        return [f"{key} = {value(item)}" for key, item in entries.items()]

    lines = [f"# {comment}" for comment in comments]
    lines += pairs({key: item for key, item in table.items() if key not in _SECTIONS})
    for section in _SECTIONS:
        content = table.get(section) or []
        for entries in content if isinstance(content, list) else [content]:
            lines += ["", f"[[{section}]]" if isinstance(content, list) else f"[{section}]", *pairs(entries)]
    return "\n".join(lines) + "\n"


def _table(value: object, keys: Collection[str], required: Iterable[str] = ()) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise InputError(f"a table of {', '.join(keys)} is needed, not {shown(value)}")
    for key in value:
        if key not in keys:
            raise unknown("key", key, keys)
    for key in required:
        if key not in value:
            raise InputError(f"{key} is missing")
    return value


def _text(what: str, value: object) -> str:
    """One printable line."""
    text = "".join(filter(str.isprintable, " ".join(value.split()))) if isinstance(value, str) else ""
    if not 0 < len(text) <= MAX_TEXT:
        raise InputError(f"{what} must be text of 1 to {MAX_TEXT} characters, not {shown(value)}")
    return text


def _identifier(name: object) -> str:
    plain = isinstance(name, str) and name.isascii() and name.isidentifier() and len(name) <= 64
    if not plain or keyword.iskeyword(str(name)) or str(name).startswith("_"):
        raise InputError(f"{shown(name)} cannot be a name: use up to 64 letters, digits and _, starting with a letter")
    return str(name)


def _named(top: Mapping[str, Any], section: str, read: Callable[[str, Any], T]) -> tuple[T, ...]:
    entries = top.get(section, {})
    if not isinstance(entries, dict):
        raise InputError(f"{section} must be a table, written [{section}]")
    whole(f"the number of entries in [{section}]", len(entries), 0, MAX_ENTRIES)
    found = []
    for name, value in entries.items():
        with naming(f"[{section}] {_identifier(name)}"):
            found.append(read(name, value))
    return tuple(found)


def _listed(top: Mapping[str, Any], section: str, read: Callable[[Any], T]) -> tuple[T, ...]:
    entries = top.get(section, [])
    if not isinstance(entries, list):
        raise InputError(f"each {section} needs a table of its own, written [[{section}]]")
    whole(f"the number of {section}s", len(entries), 0, MAX_ENTRIES)
    found = []
    for number, entry in enumerate(entries, 1):
        with naming(f"{section} {shown(entry.get('name', number) if isinstance(entry, dict) else number)}"):
            found.append(read(entry))
    return tuple(found)


def _parameter(name: str, value: object) -> int:
    return int(value) if isinstance(value, bool) else whole(name, value, 0)


def _named_formula(name: str, value: object) -> tuple[str, Formula]:
    return name, parse(int(value) if isinstance(value, bool) else value)


def _variable(name: str, value: object) -> Variable:
    entry = _table(value, ("min", "max", "step", "powers_of_two"), required=("max",))
    step = entry.get("step", 1)
    doubling = flag("powers_of_two", entry.get("powers_of_two", False))
    return Variable(name, parse(entry.get("min", step)), parse(entry["max"]), parse(step), doubling)


def _buffer(value: object) -> Buffer:
    entry = _table(value, ("name", "memory", "count", "size", "group"), required=("name", "memory", "size"))
    return Buffer(
        name=_text("name", entry["name"]),
        memory=one_of("memory", entry["memory"], MEMORIES),
        count=parse(entry.get("count", 1)),
        size=parse(entry["size"]),
        group=_identifier(entry["group"]) if "group" in entry else "",
    )


def _limit(value: object) -> Limit:
    entry = _table(value, ("name", "kind", "reason", "holds", "used", "capacity"), required=("name", "kind"))
    if entry.keys() & {"holds", "used", "capacity"} not in ({"holds"}, {"used", "capacity"}):
        raise InputError("give either holds, or both used and capacity")
    name, formula = _identifier(entry["name"]), parse(entry.get("holds", entry.get("used")))
    capacity = parse(entry["capacity"]) if "capacity" in entry else None
    default = name if capacity else f"{formula.text} must hold"
    reason = _text("reason", entry["reason"]) if "reason" in entry else default
    return Limit(name, one_of("kind", entry["kind"], KINDS), reason, formula, capacity)


def _check_whole(layout: Layout) -> None:
    """What no single entry shows."""
    if not layout.buffers:
        raise InputError("it has no [[buffer]]")
    whole("the number of variables", len(layout.variables), 0, MAX_VARIABLES)
    _check_distinct("buffers", [buffer.name for buffer in layout.buffers])
    _check_distinct("limits", [*(f"{memory}_capacity" for memory in MEMORIES), *(each.name for each in layout.limits)])
    memories: dict[str, str] = {}
    for buffer in layout.buffers:
        if buffer.group and memories.setdefault(buffer.group, buffer.memory) != buffer.memory:
            raise InputError(f"buffer {buffer.name!r}: its group {buffer.group!r} is in {memories[buffer.group]}")
    for group, _ in layout.shares:
        if group not in memories:
            raise InputError(f"[share] {group}: no buffer is in that group")


def _check_distinct(what: str, names: list[str]) -> None:
    for position, name in enumerate(names):
        if name in names[:position]:
            raise InputError(f"two {what} are named {name!r}")
