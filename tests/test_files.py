"""Files are written whole or not at all, and read within a limit."""

from pathlib import Path

import pytest

from opt_model.errors import InputError
from opt_model.files import read_text, write_whole


def test_a_failed_write_leaves_the_old_file_and_no_draft(tmp_path, monkeypatch):
    def fill_the_disk(path, data):
        path.write_text("half")
        raise OSError(28, "No space left on device")

    (target := tmp_path / "out.json").write_text("old")
    monkeypatch.setattr(Path, "write_bytes", fill_the_disk)
    with pytest.raises(InputError, match="No space left"):
        write_whole(target, "new")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_write_keeps_the_link_and_the_permissions(tmp_path):
    (target := tmp_path / "real").touch(0o600)
    (link := tmp_path / "link").symlink_to(target)
    write_whole(link, "new")
    assert (link.is_symlink(), target.read_text(), target.stat().st_mode & 0o777) == (True, "new", 0o600)


@pytest.mark.parametrize(
    ("data", "cause"), [(b"x" * (2**20 + 1), "limit of 1 MiB"), (b"\xff\xfe", "not UTF-8")], ids=["long", "binary"]
)
def test_unreadable_text_is_refused_with_its_cause(tmp_path, data, cause):
    (path := tmp_path / "file").write_bytes(data)
    with pytest.raises(InputError, match=cause):
        read_text(path)
