"""Plain text: aligned lines, paragraphs, and users' words made safe for a line."""

from collections.abc import Sequence


def columns(rows: Sequence[Sequence[str]], align: str) -> list[str]:
    """Aligned lines. `align` has a `<` or `>` for each column."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join(f"{cell:{side}{width}}" for cell, side, width in zip(row, align, widths, strict=True)).rstrip()
        for row in rows
    ]


def side_by_side(left: list[str], right: list[str]) -> list[str]:
    height = max(len(left), len(right))
    padded = [lines + [""] * (height - len(lines)) for lines in (left, right)]
    return columns([(a, "", b) for a, b in zip(*padded, strict=True)], "<<<")


def paragraphs(*sections: Sequence[str]) -> str:
    return "\n\n".join("\n".join(lines) for lines in sections if lines)


def printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)
