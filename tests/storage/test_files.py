"""Replacing a file: permissions, drafts, and several writers at once."""

import errno
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from jmlib.storage import files


@pytest.fixture
def path(tmp_path):
    files.replace(tmp_path / "fit.nc", b"old")
    return tmp_path / "fit.nc"


def while_writing(monkeypatch, action):
    """Do something once, when the next draft is written but not yet renamed."""
    sync = os.fsync

    def once(_):
        monkeypatch.setattr(os, "fsync", sync)
        action()

    monkeypatch.setattr(os, "fsync", once)


def test_a_new_file_has_ordinary_permissions(path):
    path.with_name("plain").touch()
    assert path.stat().st_mode == path.with_name("plain").stat().st_mode


def test_a_draft_lies_beside_its_file_and_is_as_private(path, monkeypatch):
    path.chmod(0o600)
    mode, modes = path.stat().st_mode, []
    while_writing(
        monkeypatch, lambda: modes.extend(p.stat().st_mode for p in path.parent.iterdir())
    )
    files.replace(path, b"new")
    assert modes == [mode, mode]


def test_a_read_only_file_is_kept(path):
    path.chmod(0o444)
    with pytest.raises(PermissionError, match="read-only"):
        files.replace(path, b"new")
    assert {each: each.read_bytes() for each in path.parent.iterdir()} == {path: b"old"}


def test_only_abandoned_drafts_are_removed(path):
    for name in (".saving-a1b2c3d4/fit.nc", "unfinished-jmlib-0a.partial", "notes.partial"):
        (path.parent / name).parent.mkdir(exist_ok=True)
        (path.parent / name).write_text("records")
    files.replace(path, b"new")
    assert {each.name for each in path.parent.iterdir()} == {"fit.nc", "notes.partial"}


@pytest.mark.parametrize(("locks", "left"), [(True, 2), (False, 1)])
def test_a_writer_survives_another_with_or_without_locks(path, monkeypatch, locks, left):
    def unsupported(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    def overtake():
        files.replace(path, b"second")
        assert (path.read_bytes(), len(list(path.parent.iterdir()))) == (b"second", left)

    if not locks:
        monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", unsupported)
    while_writing(monkeypatch, overtake)
    files.replace(path, b"first")
    assert {each: each.read_bytes() for each in path.parent.iterdir()} == {path: b"first"}


def test_many_writers_leave_one_whole_file(path):
    contents = [bytes([k]) * (50_000 + k) for k in range(40)]

    def write_and_read(content):
        files.replace(path, content)
        return path.read_bytes()

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(write_and_read, contents)) <= set(contents)
    assert list(path.parent.iterdir()) == [path]
