"""What all plots share: a figure that needs no display, and saving it whole."""

import io
import warnings
from pathlib import Path
from typing import TYPE_CHECKING

from opt_model.errors import InputError
from opt_model.files import StrPath, write_whole
from opt_model.report.lines import printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SUFFIXES = (".png", ".svg", ".pdf")


def plot_format(path: StrPath) -> str:
    """The format that the file's name asks for. Call it before slow work, to refuse a bad name at once."""
    suffix = Path(path).suffix.lower()
    if suffix not in SUFFIXES:
        raise InputError(f"cannot plot to {path}: the name must end in {', '.join(SUFFIXES[:-1])} or {SUFFIXES[-1]}")
    return suffix[1:]


def new_figure(width_inches: float, height_inches: float) -> "Figure":
    """A figure outside pyplot, so that it touches no display and no global state."""
    from matplotlib.figure import Figure

    return Figure(figsize=(width_inches, height_inches), layout="constrained")


def literal(text: str) -> str:
    """A user's text as a label: printable, and never read as mathematics."""
    return printable(text).replace("$", r"\$")


def save_figure(figure: "Figure", path: StrPath) -> None:
    drawn = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a name in a script that the font lacks
        figure.savefig(drawn, format=plot_format(path), dpi=140)
    write_whole(path, drawn.getvalue())
