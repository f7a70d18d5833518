"""Output that appears whole or not at all, and never at the cost of anything else in its folder.

Files are written to a hidden, locked staging folder. A new output folder is then one rename away. In an existing one,
the record of a run (`run.json`) is the first file to go and the last to come, and the earlier files are kept aside
until the new ones are all in place, so that the next run can undo a swap that was cut short.
"""

import json
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

from tracermap.imaging.errors import InputError

RECORD = "run.json"


class Destination:
    """Entering claims the folder, so that a second run or an earlier result is refused before any work is done."""

    def __init__(self, folder: Any, overwrite: bool, record: str = RECORD, names: Sequence[str] | None = None) -> None:
        """With `names`, the output is those files, which `record` is the last of, and there is no list of them."""
        self.label, self.folder = folder, Path(folder).resolve()
        self.overwrite, self.record, self.names = overwrite, record, names
        hidden, parent = ".tracermap-partial", self.folder.parent
        beside = record == RECORD and os.access(parent, os.W_OK) and not os.path.ismount(self.folder)
        self.inside = not beside and (self.folder.exists() or record != RECORD)
        self.stage = self.folder / f".{record}{hidden}" if self.inside else parent / f".{self.folder.name}{hidden}"
        self.new, self.old = self.stage / "new", self.stage / "old"

    def __enter__(self) -> Self:
        from filelock import FileLock, Timeout

        if self.folder.exists() and not self.folder.is_dir():
            raise InputError(self.label, "it is a file, and the output is a folder. Choose another name.")
        self._created = [parent for parent in self.stage.parents if not parent.exists()]
        try:
            self.stage.mkdir(parents=True, exist_ok=True)
            self._lock = FileLock(self.stage / "lock", timeout=0)
            self._lock.acquire()
        except (Timeout, FileNotFoundError):
            raise InputError(
                self.label, "another run is writing there. Wait for it, or choose another folder."
            ) from None
        except OSError as error:
            raise InputError(self.label, f"it cannot be written ({error.strerror}). Choose another place.") from None
        try:
            self._undo()
            self._earlier()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._undo()
        shutil.rmtree(self.stage, ignore_errors=True)
        self._lock.release()
        shutil.rmtree(self.stage, ignore_errors=True)  # Windows cannot delete a lock that is held
        for parent in self._created:
            with suppress(OSError):
                parent.rmdir()

    def publish(self, write: Callable[[Path], None], inputs: Iterable[Path] = ()) -> None:
        """`write` fills a folder, with the record among its files."""
        self.new.mkdir()
        try:
            write(self.new)
            names = files_under(self.new)
            for name in names:
                with (self.new / name).open("r+b") as file:
                    os.fsync(file.fileno())
        except OSError as error:
            raise InputError(
                self.label,
                f"it could not be written ({error.strerror}). Free some disk space, or choose another place.",
            ) from None
        if not self.folder.exists():
            self.new.rename(self.folder)
            return
        earlier = self._earlier()
        for name in {*names} - {*earlier}:
            if os.path.lexists(self.folder / name):
                raise InputError(
                    self.folder / name,
                    "it is in the way, and tracermap did not write it. Move it, or choose another folder.",
                )
        for clash in {self.folder / name for name in earlier} & {path.resolve() for path in inputs}:
            raise InputError(
                clash, "it is an input of this run, and would be replaced. Choose another place for the output."
            )
        self.old.mkdir()
        (self.stage / "incoming").write_text(json.dumps(names))
        for name in sorted(earlier, key=lambda name: name != self.record):
            _move(self.folder / name, self.old / name)
        for name in sorted(names, key=lambda name: name == self.record):
            _move(self.new / name, self.folder / name)
        for name in earlier:
            with suppress(OSError):
                if (self.folder / name).parent != self.folder:
                    (self.folder / name).parent.rmdir()

    def _earlier(self) -> list[str]:
        """The files of the result that this one replaces."""
        names = self.names if self.names is not None else recorded_outputs(self.folder / self.record)
        present = [name for name in names if (self.folder / name).is_file()]
        if present and not self.overwrite:
            where = self.label if self.names is None else self.folder / present[0]
            raise InputError(where, "it holds earlier results. Replace them with --overwrite, or choose another name.")
        return present

    def _undo(self) -> None:
        """Put back what an unfinished swap moved, and clear the staging folder."""
        incoming = self.stage / "incoming"
        if incoming.exists() and (self.new / self.record).exists():
            with suppress(json.JSONDecodeError):  # then nothing had been moved yet
                for name in json.loads(incoming.read_text()):
                    if not (self.new / name).exists() and (self.folder / name).exists():
                        _move(self.folder / name, self.new / name)
            for name in sorted(files_under(self.old), key=lambda name: name == self.record):
                _move(self.old / name, self.folder / name)
        incoming.unlink(missing_ok=True)
        for folder in (self.new, self.old):
            shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """Where to write a single file, which then takes its place by a rename, so that no one sees half of it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=path.parent, prefix=".") as folder:
        yield Path(folder, path.name)
        Path(folder, path.name).replace(path)


def is_saved_result(source: Any) -> bool:
    return isinstance(source, str | os.PathLike) and (Path(source) / RECORD).is_file()


def files_under(folder: Path) -> list[str]:
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


def recorded_outputs(record: Path) -> list[str]:
    """What a run says that it wrote, as far as that lies inside its folder. Nothing, if the record is not ours."""
    try:
        content = json.loads(record.read_text("utf-8"))
        names = [*content["outputs"], record.name] if content["software"] == "tracermap" else []
        folder = record.parent.resolve()
        return [
            name
            for name in dict.fromkeys(names)
            if ".." not in name.split("/") and folder in (folder / name).resolve().parents
        ]
    except (OSError, ValueError, KeyError, TypeError, AttributeError, RecursionError):
        return []


def _move(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    source.replace(target)
