"""Replace a file in one step, so that it is always either old or complete."""

import os
import secrets
import shutil
import sys
from contextlib import suppress
from pathlib import Path
from typing import IO

_DRAFT = "unfinished-jmlib-{}.partial"


def _claim(file: IO[bytes]) -> bool:
    """Lock a draft while it is open, unless its writer has. Windows deletes no open file."""
    if sys.platform != "win32":
        import fcntl

        try:
            fcntl.flock(file, (fcntl.LOCK_EX if file.writable() else fcntl.LOCK_SH) | fcntl.LOCK_NB)
        except OSError as error:  # some network file systems have no locks
            return not isinstance(error, BlockingIOError)
    return True


def _remove_abandoned_drafts(path: Path) -> None:
    """Delete what killed writers left in the folder, which may hold patients' records."""
    for draft in path.parent.glob(_DRAFT.format("*")):
        with suppress(OSError):
            with draft.open("rb") as file:
                abandoned = _claim(file)
            if abandoned:
                draft.unlink()
    for folder in path.parent.glob(".saving-????????"):  # where jmlib 0.1.0 kept its drafts
        with suppress(OSError):
            (folder / path.name).unlink()
            folder.rmdir()


def _through_a_draft(path: Path, content: bytes) -> bool:
    """Write and rename. Return False if another writer took the draft for an abandoned one."""
    draft = path.with_name(_DRAFT.format(secrets.token_hex(8)))
    try:
        with draft.open("xb") as file:
            _claim(file)
            with suppress(FileNotFoundError):  # a private file's draft is private from the start
                shutil.copymode(path, draft)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        with suppress(FileNotFoundError):
            draft.replace(path)
            return True
        return False
    finally:
        draft.unlink(missing_ok=True)


def replace(path: str | os.PathLike[str], content: bytes) -> None:
    """Give a file this content. Of several writers at once, the last to finish wins."""
    path = Path(path).expanduser().resolve()
    if not path.parent.is_dir():
        raise FileNotFoundError(f"There is no folder {path.parent} to save in.")
    if path.exists() and not path.is_file():
        raise ValueError(f"{path} is not a file. Give a file's name.")
    if path.exists() and not (os.access(path, os.W_OK) and path.stat().st_mode & 0o222):
        raise PermissionError(f"{path} is read-only. Give another name, or make it writable.")
    _remove_abandoned_drafts(path)
    while not _through_a_draft(path, content):
        pass
