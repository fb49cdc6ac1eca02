"""What to do about sizes that do not fit: the nearest that do, and the smallest change of layout that admits them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

from opt_model.layouts.allocation import Allocation, Slots, used_bytes
from opt_model.layouts.layout import Layout

LIFT = "lift the implementation limit"


@dataclass(frozen=True)
class Advice:
    nearest: tuple[Mapping[str, int], ...]
    changes: tuple[str, ...] | None = None  # together they admit the sizes; empty if none do; None if not sought
    note: str = ""

    def to_dict(self) -> dict[str, Any]:
        answer = {"nearest": [dict(each) for each in self.nearest], "layout_change": list(self.changes or ()) or None}
        return answer | ({"note": self.note} if self.note else {})

    def lines(self) -> list[str]:
        points = [" ".join(f"{name}={value}" for name, value in each.items()) for each in self.nearest]
        lines = ["Nearest that fit:", *(f"  {point}" for point in points)] if points else []
        if self.changes:
            lines += ["Smallest change of layout that admits it:", *(f"  {change}" for change in self.changes)]
        elif self.changes is not None:
            lines.append("Neither fewer slots, nor sharing, nor lifting an implementation limit admits it.")
        return lines + [self.note] * bool(self.note)


class _Change(NamedTuple):
    harm: float  # the share of a ring's slots that goes
    words: str
    buffers: list[Slots]


def smallest_change(layout: Layout, allocation: Allocation) -> tuple[str, ...]:
    """The fewest edits that make `allocation` legal. All its sizes must be numbers."""
    own = {limit.name for limit in layout.limits if limit.kind == "implementation"}
    capacities = {f"{memory}_capacity": memory for memory in allocation.memories}
    edits: list[str] = []
    for rule in (rule for rule in allocation.rules if rule.holds == 0):
        if rule.name in own:
            edits.append(f"{LIFT} {rule.name}")
        elif rule.name in capacities and (shrunk := _shrunk(allocation.buffers, capacities[rule.name], rule.capacity)):
            edits += shrunk
        else:
            return ()
    return tuple(edits)


def _shrunk(buffers: Sequence[Slots], memory: str, capacity: Any) -> list[str]:
    """While no single change is enough, take the one that frees the most; then the mildest that is."""

    def used(state: Sequence[Slots]) -> int:
        return cast(int, used_bytes(state, memory))

    edits: list[str] = []
    state = [each for each in buffers if each.buffer.memory == memory]
    while (before := used(state)) > capacity:
        options = [(used(change.buffers), change) for change in _changes(state, memory, before - capacity)]
        if not (options := [option for option in options if option[0] < before]):
            return []
        after, change = min(options, key=lambda option: (max(option[0], capacity), option[1].harm, -option[0]))
        edits.append(f"{change.words} (frees {before - after:,} B of {memory.upper()})")
        state = change.buffers
    return edits


def _changes(state: list[Slots], memory: str, over_bytes: int) -> Iterator[_Change]:
    rings: dict[tuple[bool, str], list[Slots]] = {}
    idle_groups: dict[str, list[Slots]] = {}
    for each in state:
        rings.setdefault((True, each.buffer.group) if each.shares else (False, each.buffer.name), []).append(each)
        if each.buffer.group and not each.shares:
            idle_groups.setdefault(each.buffer.group, []).append(each)
    for group, members in idle_groups.items():
        shared = [each._replace(shares=1) if each.buffer.group == group else each for each in state]
        yield _Change(0, f"let {_names(members)} share their slots", shared)
    for members in rings.values():
        sizes = {each.buffer.name: (cast(int, each.slots), cast(int, each.size)) for each in members}
        room = cast(int, used_bytes(members, memory)) - over_bytes
        count = max(slots for slots, _ in sizes.values())
        fewer = max(1, min([count, *(room // size for slots, size in sizes.values() if size and slots * size > room)]))
        if fewer < count:
            kept = {name: min(slots, fewer) for name, (slots, _) in sizes.items()}
            cut = [each._replace(slots=kept.get(each.buffer.name, each.slots)) for each in state]
            words = f"give {_names(members)} {fewer} slot{'s' * (fewer > 1)} in place of {count}"
            yield _Change(1 - fewer / count, words, cut)


def _names(members: Sequence[Slots]) -> str:
    return " and ".join(repr(each.buffer.name) for each in members)
