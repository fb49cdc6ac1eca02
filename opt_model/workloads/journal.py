"""What an interrupted run has finished, so that the same command can go on from there."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from opt_model.errors import InputError
from opt_model.files import StrPath

_PACKAGE = Path(__file__).parent.parent
_NOT_IN_A_SOLVE = ("baselines", "calibration", "cli", "report")
_MARK = b"tileproof journal 1\n"


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:32]


@cache
def model_fingerprint() -> str:
    """A digest of the code and data that solve. A version number would miss an edited formula."""
    sources = sorted(path.relative_to(_PACKAGE) for pattern in ("*.py", "*.toml") for path in _PACKAGE.rglob(pattern))
    solving = (path for path in sources if path.parts[0] not in _NOT_IN_A_SOLVE)
    return digest([(path.as_posix(), (_PACKAGE / path).read_text(encoding="utf-8")) for path in solving])


def default_path(command: object) -> Path:
    """Where the command line keeps the journal of `command`, which is any JSON value."""
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    return Path(state, "tileproof", f"{digest(command)}.journal")


class Journal:
    """Answers by key, one line each. A line has its own checksum, so a torn or damaged one is solved again."""

    def __init__(self, path: StrPath) -> None:
        self.path = Path(path)
        self.saved: dict[str, bytes] = {}
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self._file = self.path.open("a+b", buffering=0)
            self._file.seek(0)
            content = self._file.readall()
            if not content.startswith(_MARK) and content:
                self._file.close()
                raise InputError(f"{path} exists and is not a journal; name another file")
            self._file.write(b"\n" if content else _MARK)
        except OSError as error:
            raise InputError(f"cannot write {path}: {error.strerror}") from None
        for line in content.splitlines():
            checksum, _, entry = line.partition(b" ")
            if checksum == _checksum(entry):
                key, _, answer = entry.partition(b" ")
                self.saved[key.decode()] = answer

    def add(self, key: str, answer: bytes) -> None:
        entry = key.encode() + b" " + answer
        try:
            self._file.write(_checksum(entry) + b" " + entry + b"\n")
        except OSError as error:
            raise InputError(f"cannot write {self.path}: {error.strerror}") from None
        self.saved[key] = answer

    @contextmanager
    def until_done(self) -> Iterator["Journal"]:
        """Keeps the file only if the block is cut short: it is for resuming, and is no cache."""
        finished = False
        try:
            yield self
            finished = True
        finally:
            self._file.close()
            if finished or not self.saved:
                with suppress(OSError):
                    self.path.unlink()


def _checksum(entry: bytes) -> bytes:
    return hashlib.sha256(entry).hexdigest()[:12].encode()
