"""What a long command says on standard error while it runs."""

import sys


def progress_bar(stage: str, done: int, total: int) -> None:
    if sys.stderr.isatty():
        cells = 30 * done // max(1, total)
        bar = f"{stage} [{'#' * cells:.<30}] {done:,}/{total:,}" if done < total else ""
        print(f"\r\x1b[K{bar}", end="", file=sys.stderr, flush=True)


def say(text: str) -> None:
    clear = "\r\x1b[K" * sys.stderr.isatty()
    print(f"{clear}tileproof: {text}", file=sys.stderr)
