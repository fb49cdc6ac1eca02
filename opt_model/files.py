"""Reading users' files within a limit, and writing files whole or not at all."""

import os
import tomllib
from pathlib import Path
from typing import Any

from opt_model.errors import InputError

StrPath = str | os.PathLike[str]
MAX_SETTINGS_BYTES = 1 << 20


def read_text(path: StrPath, limit_bytes: int = MAX_SETTINGS_BYTES) -> str:
    """The text of a UTF-8 file of at most `limit_bytes`."""
    try:
        with open(path, "rb") as file:
            data = file.read(limit_bytes + 1)
        if len(data) > limit_bytes:
            raise InputError(f"{path} is over the limit of {limit_bytes >> 20} MiB")
        return data.decode("utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None


def read_toml(path: StrPath) -> dict[str, Any]:
    text = read_text(path)
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None


def write_whole(path: StrPath, content: str | bytes) -> None:
    """Replace `path` in one step, so that a failure leaves what was there."""
    data = content.encode() if isinstance(content, str) else content
    try:
        if os.path.exists(path) and not os.path.isfile(path):
            Path(path).write_bytes(data)  # a pipe or a device must not be replaced by a file
            return
        target = Path(os.path.realpath(path))
        draft = target.with_name(f".{target.name}.{os.urandom(4).hex()}.tmp")
        try:
            draft.write_bytes(data)
            if target.exists():
                draft.chmod(target.stat().st_mode)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
