"""Private temporary folders that go away with their last user."""

import os
import shutil
import tempfile
import time
import weakref
from contextlib import suppress
from pathlib import Path
from typing import Any

_PREFIX = "tracermap-scratch-"


class Scratch:
    """A folder that only this user can open. It is removed when this object is, or at exit."""

    def __init__(self) -> None:
        from filelock import FileLock

        remove_abandoned()
        self.path = Path(tempfile.mkdtemp(prefix=_PREFIX))
        lock = FileLock(self.path / "lock", thread_local=False)
        lock.acquire()
        (self.path / "in-use").touch()
        weakref.finalize(self, _remove, self.path, lock, os.getpid())

    def __getstate__(self) -> dict[str, Any]:
        return {"path": self.path}


def _remove(path: Path, lock: Any, owner: int) -> None:
    if os.getpid() == owner:
        lock.release()
        shutil.rmtree(path, ignore_errors=True)


def remove_abandoned() -> None:
    """Remove what a killed run left: its lock died with it."""
    for folder in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        from filelock import FileLock

        with suppress(OSError):  # another user's, in use, or already gone
            if not folder.is_symlink() and ((folder / "in-use").exists() or time.time() - folder.stat().st_mtime > 60):
                with FileLock(folder / "lock", timeout=0):
                    shutil.rmtree(folder, ignore_errors=True)
