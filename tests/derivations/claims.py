"""Judging small claims files that tests write."""

import json

from derivations.auditing import judged
from derivations.sheet import Claim, Sheet, Variable
from opt_model import load_chip


def verdict_on(variables=None, define=None, **claim):
    """The finding on one claim, in this process."""
    ranges = {name: Variable(**given) for name, given in (variables or {}).items()}
    sheet = Sheet(variables=ranges, define=define or {}, claim=(Claim(id="c", **claim),))
    return judged(sheet, sheet.claim, load_chip(), steps=True)[0]


def write_claims(path, *claims, head=""):
    tables = ("[[claim]]\n" + "".join(f"{key} = {json.dumps(v)}\n" for key, v in claim.items()) for claim in claims)
    path.write_text(head + "\n" + "\n".join(tables), encoding="utf-8")
    return str(path)
