"""Claims files: a document's constants, variables, definitions and claims. docs/audit.md has the format."""

import keyword
import re
from collections import Counter
from collections.abc import Mapping
from math import isfinite
from pathlib import Path
from typing import Any, TypeAlias

import msgspec

from opt_model.errors import InputError, shown, unknown
from opt_model.files import StrPath, read_toml
from opt_model.hardware import PARAMETERS
from opt_model.layouts.layout import naming

FORMAT = 1
MAX_ENTRIES = 1000  # claims, and definitions, variables and assumptions likewise
MAX_TEXT = 2000
NOTES = ("tail", "bmm", "attn")

Source: TypeAlias = str | int | float  # a formula


class Variable(msgspec.Struct, frozen=True):
    """A real number, which is positive unless `least` says otherwise."""

    least: int | float | None = None
    most: int | float | None = None
    step: int | None = None  # makes it a multiple of this whole number


class Claim(msgspec.Struct, frozen=True, kw_only=True):
    id: str
    says: str = ""
    section: str = ""
    stated: Source = ""
    unit: str = ""
    value: Source | tuple[Source, ...] = ()
    holds: str = ""
    exists: str = ""
    assume: str | tuple[str, ...] = ()
    only_if: str | tuple[str, ...] = ()
    relaxed: str = ""  # what is claimed instead, under `needs`
    needs: str = ""
    chip: dict[str, Source] = {}  # constants of this claim alone
    show: str | tuple[str, ...] = ()
    why: str = ""

    @property
    def wording(self) -> str:
        return self.says.rstrip(".") or self.holds or self.exists or ", ".join(map(str, listed(self.value)))


class Sheet(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    title: str = ""
    setting: str | tuple[str, ...] = ()  # the document's own assumptions, in words
    assume: str | tuple[str, ...] = ()
    chip: dict[str, Source] = {}
    variables: dict[str, Variable] = {}
    define: dict[str, Source] = {}
    claim: tuple[Claim, ...] = ()


def listed(entry: Any) -> tuple[Any, ...]:
    """An entry that may be one item or a list of them."""
    return entry if isinstance(entry, tuple) else (entry,)


def published_sheets() -> list[Sheet]:
    return [read_sheet(Path(__file__).with_name("claims") / f"{note}.toml") for note in NOTES]


def read_sheet(path: StrPath) -> Sheet:
    data = read_toml(path)
    with naming(str(path)):
        if (version := data.get("format", FORMAT)) != FORMAT:
            raise InputError(f"claims format {shown(version)} is unknown to this release, which reads {FORMAT}")
        _check_keys(data, Sheet)
        if not isinstance(claims := data.get("claim"), list) or not claims:
            raise InputError("there are no claims; start each with a line [[claim]]")
        for name in ("claim", "define", "variables", "assume", "chip"):
            if isinstance(entries := data.get(name), list | dict) and len(entries) > MAX_ENTRIES:
                raise InputError(f"{name} has {len(entries):,} entries, over the limit of {MAX_ENTRIES:,}")
        data["claim"] = [_converted(claim, Claim, f"claim {number}") for number, claim in enumerate(claims, 1)]
        if isinstance(variables := data.get("variables"), dict):
            data["variables"] = {name: _converted(v, Variable, shown(name)) for name, v in variables.items()}
        sheet: Sheet = _converted({"title": Path(path).stem} | data, Sheet, "at the top")
        _check(sheet)
    return sheet


def _check_keys(data: object, kind: type[msgspec.Struct]) -> None:
    for key in data if isinstance(data, Mapping) else ():
        if key not in kind.__struct_fields__:
            raise unknown("key", key, kind.__struct_fields__)


def _converted(data: Any, kind: type[msgspec.Struct], place: str) -> Any:
    with naming(place):
        _check_keys(data, kind)
        if isinstance(data, dict):
            data = {key: _one_line(key, value) for key, value in data.items()}
        try:
            return msgspec.convert(data, kind)
        except msgspec.ValidationError as error:
            raise InputError(str(error)) from None


def _one_line(key: str, value: Any) -> Any:
    """Text goes to terminals and pages, so it may hold no control characters."""
    if isinstance(value, list):
        return [_one_line(key, item) if isinstance(item, str) else item for item in value]
    if isinstance(value, int) and value.bit_length() > 64:
        raise InputError(f"{key} is {shown(value)}, over the limit of 64 bits")
    if not isinstance(value, str):
        return value
    line = " ".join(value.split())
    if len(line) > MAX_TEXT or re.search(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]", line):
        raise InputError(f"{key} must be printable text of at most {MAX_TEXT:,} characters")
    return line


def _check(sheet: Sheet) -> None:
    for name, count in Counter([*sheet.variables, *sheet.define]).items():
        if not re.fullmatch(r"[^\W\d]\w{0,63}", name) or keyword.iskeyword(name):
            raise InputError(f"{shown(name)} cannot be a name in a formula")
        if count > 1 or name in PARAMETERS or re.fullmatch(r"stated(_\d+)?", name):
            raise InputError(f"the name {name} is taken" + ("; set it under [chip]" if name in PARAMETERS else ""))
    for name, variable in sheet.variables.items():
        if not all(end is None or (isfinite(end) and abs(end) < 2**64) for end in (variable.least, variable.most)):
            raise InputError(f"{name}: least and most must lie within 2**64; leave most out for no limit")
        if variable.step is not None and variable.step < 1:
            raise InputError(f"{name}: step must be at least 1")
        if variable.most is not None and (
            variable.most <= 0 if variable.least is None else variable.most < variable.least
        ):
            raise InputError(f"{name} has no value, because most is under least; without least it is positive")
    for claim_id, count in Counter(claim.id.lower() for claim in sheet.claim).items():
        if count > 1 or not 0 < len(claim_id) <= 80:
            raise InputError(f"each claim needs an id of its own, of 1 to 80 characters, unlike {shown(claim_id)}")
    for claim in sheet.claim:
        with naming(f"claim {claim.id}"):
            if claim.holds and claim.exists:
                raise InputError("give holds or exists, not both")
            if not (claim.holds or claim.exists or (claim.value != () and claim.stated != "")):
                raise InputError("give holds, exists, or both value and stated")
            if claim.relaxed and not claim.needs:
                raise InputError("relaxed must come with needs, which says in words what was relaxed")
            if claim.needs and not (claim.relaxed or claim.only_if):
                raise InputError("needs puts only_if or relaxed into words, so give one of them")
            if claim.exists and (claim.relaxed or claim.only_if):
                raise InputError("only_if and relaxed do not go with exists")
