"""The audit: which claims to judge, and where."""

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from derivations.finding import Finding
from derivations.isolation import judged_apart
from derivations.sheet import Claim, Sheet, published_sheets, read_sheet
from opt_model.errors import unknown
from opt_model.files import StrPath
from opt_model.hardware import Chip, as_chip
from opt_model.layouts.layout import naming


def audit(
    ids: Iterable[str] = (), chip: Chip | str | None = None, *, claims: StrPath | None = None, steps: bool = False
) -> list[Finding]:
    """A finding for each claim of the published notes, or of the file `claims`, in their own order.

    `ids` chooses some: a whole id, what comes before one of its dots, or a pattern with `*`.
    """
    chip, wanted = as_chip(chip), [ids] if isinstance(ids, str) else list(ids)
    if claims is None:
        return [
            found
            for sheet, chosen in _chosen(published_sheets(), wanted)
            for found in judged(sheet, chosen, chip, steps)
        ]
    [(sheet, chosen)] = _chosen([read_sheet(claims)], wanted)
    with naming(str(claims)):
        return judged_apart(sheet, chosen, chip, steps)


def judged(sheet: Sheet, claims: Sequence[Claim], chip: Chip, steps: bool = False) -> list[Finding]:
    """Judge claims in this process, with no limit on time or memory."""
    from derivations.hearing import Hearing
    from derivations.judging import judge
    from derivations.scope import Scope

    scope = Scope(sheet, chip)
    return [judge(Hearing(scope, claim), steps) for claim in claims]


def _chosen(sheets: Sequence[Sheet], ids: Sequence[str]) -> list[tuple[Sheet, list[Claim]]]:
    every = [claim.id for sheet in sheets for claim in sheet.claim]
    chosen = set() if ids else set(every)
    for given in ids:
        pattern = given.strip().lower()
        exact = [name for name in every if name.lower() == pattern]
        matches = exact or [
            name for name in every if any(fnmatchcase(name.lower(), pattern + end) for end in ("", ".*"))
        ]
        if not matches:
            raise unknown("claim", given, every)
        chosen.update(matches)
    return [(sheet, claims) for sheet in sheets if (claims := [claim for claim in sheet.claim if claim.id in chosen])]
