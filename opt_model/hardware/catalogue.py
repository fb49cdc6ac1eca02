"""Finding a chip: by name among the shipped SoCs, or in a user's file."""

import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path
from typing import Any

from opt_model.errors import InputError, shown, unknown, whole
from opt_model.files import StrPath, read_toml
from opt_model.hardware.chip import FAMILIES, PARAMETERS, Chip
from opt_model.hardware.platform_file import read_platform_file
from opt_model.hardware.validation import HeldOutError, read_errors

DEFAULT_CHIP = "950PR_9589"
PROFILE_FORMAT = 1
_ALIASES = {
    "950PR": DEFAULT_CHIP,
    "950": DEFAULT_CHIP,
    "A5": DEFAULT_CHIP,
    "910B": "910B2",
    "A2": "910B2",
    "910C": "910_9382",
    "A3": "910_9382",
}


def load_chip(name: StrPath = DEFAULT_CHIP, cores: int | None = None, **parameters: float) -> Chip:
    """A shipped SoC, a TOML profile or a CANN platform file, limited to `cores` and with `parameters` changed."""
    if not isinstance(name, str | os.PathLike):
        raise InputError(f"a chip is given by its name or a file, not {shown(name)}")
    suffix = Path(name).suffix.lower()
    chip = _from_file(name, suffix) if suffix in (".toml", ".ini") else _shipped(os.fspath(name))
    return limited(chip.with_parameters(parameters), cores)


def as_chip(chip: Chip | StrPath | None) -> Chip:
    """What the API takes for a chip: itself, its name or file, or nothing for the default."""
    return chip if isinstance(chip, Chip) else load_chip(DEFAULT_CHIP if chip is None else chip)


def limited(chip: Chip, cores: int | None) -> Chip:
    """The chip with only some of its cores given to the kernel."""
    if cores is None:
        return chip
    if whole("cores", cores) > chip.cores:
        raise InputError(f"cores is {cores}, but {chip.name} has {chip.cores} Cube cores")
    return replace(chip, cores=cores)


def chip_names() -> list[str]:
    return list(_socs())


def chip_from_profile(profile: Mapping[str, Any]) -> Chip:
    """A chip from a profile's keys. What it omits comes from its `base` SoC, or else from its `family`."""
    changes = dict(profile)
    if (version := changes.pop("format", PROFILE_FORMAT)) != PROFILE_FORMAT:
        raise InputError(f"profile format {shown(version)} is unknown to this release, which reads {PROFILE_FORMAT}")
    name, base, family, errors = (changes.pop(key, None) for key in ("name", "base", "family", "errors"))
    if family is not None and family not in FAMILIES:
        raise unknown("chip family", family, FAMILIES)
    if base is None and family is None:
        raise InputError('a profile needs `base`, the SoC that it starts from, such as base = "950PR_9589"')
    chip = _shipped(str(base or family))
    if family not in (None, chip.family):
        raise InputError(f"{chip.name} is not of the {family} family")
    chip = replace(chip.with_parameters(changes), name=chip.name if name is None else name)
    return chip if errors is None else replace(chip, errors=read_errors(errors), edited=False)


def family_file(family: str) -> Path:
    return Path(__file__).with_name("profiles") / f"{family}.toml"


def unfitted(chip: Chip) -> Chip:
    """The chip with the effective constants that its family had before any fit."""
    return chip.with_parameters(read_toml(family_file(chip.family))["effective"])


def nearest_soc(chip: Chip) -> Chip:
    """The shipped SoC of that name or, failing one, the one that differs in the fewest parameters."""
    kin = [_shipped(name) for name, soc in _socs().items() if soc["family"] == chip.family]
    return min(kin, key=lambda soc: (soc.name != chip.name, len(_changes(chip, soc))))


def profile_toml(chip: Chip, heading: str) -> str:
    """A profile that `load_chip` reads back: the SoC that it starts from, what differs, and its errors."""
    base = nearest_soc(chip)
    keys = {"format": PROFILE_FORMAT, "name": chip.name, "base": base.name}
    lines = [f"# {heading}", *_toml_lines(keys), ""]
    for name, value in _changes(chip, base).items():
        lines.append(f"{name} = {value}  # {PARAMETERS[name].meaning}; {getattr(base, name)} in {base.name}")
    return "\n".join([*lines, errors_toml(chip.errors)])


def errors_toml(errors: Iterable[HeldOutError]) -> str:
    return "".join("\n".join(["", "[[errors]]", *_toml_lines(asdict(error)), ""]) for error in errors)


def _toml_lines(values: Mapping[str, Any]) -> list[str]:
    return [f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in values.items()]


def _changes(chip: Chip, base: Chip) -> dict[str, float]:
    return {name: getattr(chip, name) for name in PARAMETERS if getattr(chip, name) != getattr(base, name)}


def _from_file(path: StrPath, suffix: str) -> Chip:
    profile = {"name": Path(path).stem} | read_toml(path) if suffix == ".toml" else read_platform_file(path)
    try:
        return chip_from_profile(profile)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _shipped(name: str) -> Chip:
    spellings = {soc.lower(): soc for soc in _socs()} | {alias.lower(): soc for alias, soc in _ALIASES.items()}
    bare = name.strip().lower().removeprefix("ascend").lstrip(" _-")
    if bare not in spellings:
        raise unknown("chip", name if len(bare) < 2 else name.strip()[-len(bare) :], [*_ALIASES, *_socs()])
    return Chip(**_socs()[spellings[bare]])


@cache
def _socs() -> dict[str, dict[str, Any]]:
    socs: dict[str, dict[str, Any]] = {}
    for family in FAMILIES:
        profile = read_toml(family_file(family))
        shared = {"family": family, "errors": read_errors(profile.get("errors", []))}
        shared |= profile["nominal"] | profile["effective"] | profile["fitted"]
        for group in profile["socs"]:
            own = {key: value for key, value in group.items() if key in PARAMETERS}
            socs |= {name: shared | own | {"name": name} for name in group["names"]}
    return socs
