"""Output that appears whole or not at all, and never at the cost of anything else in its folder.

Files are written to a hidden, locked staging folder. A new output folder is then one rename away. In an existing one,
the record of a run (`run.json`) is the first file to go and the last to come, and the earlier files are kept aside
until the new ones are all in place, so that the next run can undo a swap that was cut short. An earlier file that the
user has edited is kept under another name.
"""

import json
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

from tracermap.imaging.errors import InputError

RECORD = "run.json"


@dataclass(frozen=True)
class LooseFiles:
    """Output that lies among the user's own files."""

    names: Sequence[str]
    is_ours: Callable[[Path], bool]
    """Whether tracermap wrote the file that is there, as an earlier form of this output."""
    is_edited: Callable[[Path], bool] = lambda _: False


class Destination:
    """Entering claims the folder, so that a second run or an earlier result is refused before any work is done."""

    def __init__(self, folder: Any, overwrite: bool, record: str = RECORD, files: LooseFiles | None = None) -> None:
        """With `files`, the output is those alone. `record` is the last of them, and holds no list of the others."""
        self.label, self.folder = folder, Path(folder).resolve()
        self.overwrite, self.record, self.files = overwrite, record, files
        self.warnings: list[str] = []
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
                raise _in_the_way(self.folder / name)
        for clash in {self.folder / name for name in earlier} & {path.resolve() for path in inputs}:
            raise InputError(
                clash, "it is an input of this run, and would be replaced. Choose another place for the output."
            )
        names += [self._kept_aside(name) for name in self._edited(earlier)]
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
        names = self.files.names if self.files else recorded_outputs(self.folder / self.record)
        present = [name for name in names if (self.folder / name).is_file()]
        for path in (self.folder / name for name in (names if self.files else {self.record} - {*names})):
            if os.path.lexists(path) and not (self.files and path.is_file() and self.files.is_ours(path)):
                raise _in_the_way(path)
        if present and not self.overwrite:
            where = self.folder / present[0] if self.files else self.label
            raise InputError(where, "it holds earlier results. Replace them with --overwrite, or choose another name.")
        return present

    def _edited(self, names: list[str]) -> list[str]:
        if self.files:
            return [name for name in names if self.files.is_edited(self.folder / name)]
        written = json.loads((self.folder / self.record).read_bytes()).get("output_crc32") if names else None
        if not isinstance(written, dict):  # release 0.1.0 kept none
            return []
        return [name for name in names if name in written and checksum(self.folder / name) != written[name]]

    def _kept_aside(self, name: str) -> str:
        """Its copy comes in with the new files, and is in no run's list of outputs."""
        free = next(new for n in count(1) if not os.path.lexists(self.folder / (new := f"{name}.edited{n}")))
        (self.new / free).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(self.folder / name, self.new / free)
        what = "An earlier file" if self.files else name
        self.warnings.append(f"{what} had been edited, so it was kept with {Path(free).suffix} after its name.")
        return free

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


def checksum(path: Path) -> str:
    """CRC-32, which shows an edit at the speed of reading."""
    from isal.isal_zlib import crc32

    value = 0
    with path.open("rb", buffering=0) as file:
        while piece := file.read(2**20):
            value = crc32(piece, value)
    return f"{value:08x}"


def output_checksums(folder: Path) -> dict[str, str]:
    return {name: checksum(folder / name) for name in files_under(folder)}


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


def _in_the_way(path: Path) -> InputError:
    return InputError(
        path, "it is in the way, and tracermap did not write it for this output. Move it, or choose another name."
    )


def _move(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    source.replace(target)
