"""The time of `tileproof audit` as a command: all claims, and the slowest claims alone with their derivations.

usage: python benchmarks/audit.py
"""

import subprocess
import sys
import time

from derivations.auditing import judged
from derivations.sheet import published_sheets
from opt_model import load_chip

SLOWEST = 5


def command_seconds(*arguments: str) -> float:
    started = time.perf_counter()
    subprocess.run([sys.executable, "-m", "opt_model", "audit", *arguments], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - started


def main() -> None:
    print(f"the whole audit: {command_seconds():.1f} s")
    chip, costs = load_chip(), {}
    for sheet in published_sheets():
        for claim in sheet.claim:
            started = time.process_time()
            judged(sheet, [claim], chip, steps=True)
            costs[claim.id] = time.process_time() - started
    ranked = sorted(costs, key=costs.__getitem__, reverse=True)
    print(f"a median claim, {ranked[len(ranked) // 2]}: {command_seconds(ranked[len(ranked) // 2]):.2f} s")
    for claim_id in ranked[:SLOWEST]:
        print(f"{claim_id}: {command_seconds(claim_id):.2f} s")


if __name__ == "__main__":
    main()
