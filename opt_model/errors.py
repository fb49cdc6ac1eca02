"""Bad input: the one exception, and the checks that every reader shares."""

from collections.abc import Collection
from difflib import get_close_matches
from numbers import Integral

MAX_SIZE = 2**31 - 1


class InputError(ValueError):
    """The user's input is wrong. The message names the cause; the command line exits with status 2."""


def shown(value: object) -> str:
    """A user's value, short enough for a one-line message."""
    if isinstance(value, int) and value.bit_length() > 128:
        return f"a number of {value.bit_length()} bits"
    text = repr(value)
    return text if len(text) <= 60 else text[:57] + "..."


def unknown(kind: str, name: object, choices: Collection[str]) -> InputError:
    """The error for a name that is not among `choices`, with the nearest one."""
    by_lower = {choice.lower(): choice for choice in choices}
    nearest = get_close_matches(str(name).lower()[:80], by_lower, n=1, cutoff=0.5)
    hint = f"; did you mean {by_lower[nearest[0]]!r}?" if nearest else ""
    if len(choices) <= 12 or not nearest:
        listed = list(choices)
        hint += f" (choose from {', '.join(listed[:20])}{', ...' if len(listed) > 20 else ''})"
    return InputError(f"unknown {kind} {shown(name)}{hint}")


def one_of(kind: str, name: object, choices: Collection[str]) -> str:
    """`name` in lower case, if it is one of `choices`."""
    if isinstance(name, str) and (lowered := name.strip().lower()) in choices:
        return lowered
    raise unknown(kind, name, choices)


def whole(name: str, value: object, least: int = 1, most: int = MAX_SIZE) -> int:
    """`value` as an int, if it is a whole number in range."""
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise InputError(f"{name} must be a whole number, not {shown(value)}")
    number = int(value)
    if number < least:
        raise InputError(f"{name} must be at least {least}, not {shown(number)}")
    if number > most:
        raise InputError(f"{name} is {shown(number)}, over the limit of {most:,}")
    return number


def flag(name: str, value: object) -> bool:
    """`value` as a bool. Text is refused, because "false" would count as true."""
    if value in (0, 1):
        return bool(value)
    raise InputError(f"{name} must be true or false, not {shown(value)}")
