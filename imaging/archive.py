"""Folders and zips as lists of files, within limits."""

import os
import shutil
import zipfile
import zlib
from dataclasses import dataclass
from lzma import LZMAError
from pathlib import Path, PurePosixPath

from tracermap.imaging.errors import InputError, reading
from tracermap.imaging.scratch import Scratch
from tracermap.imaging.sniff import Kind, kind_of

MOST_FILES = 500_000
ZIP_FAULTS = (zipfile.BadZipFile, zlib.error, LZMAError, EOFError, NotImplementedError, UnicodeDecodeError)
"""What `zipfile` raises for a damaged archive."""
_DEEPEST = 32
_LARGEST_UNZIPPED = 200e9
_HIGHEST_RATIO, _ALWAYS_ALLOWED = 200, 200e6


@dataclass(frozen=True)
class Listing:
    source: Path
    root: Path
    files: list[Path]
    scratch: Scratch | None = None

    def label(self, file: Path) -> Path:
        """How the user knows a file, also when it came out of a zip."""
        return self.source / file.relative_to(self.root) if file != self.root else self.source


def list_files(path: Path) -> Listing:
    if path.is_dir():
        return Listing(path, path.absolute(), _walk(path))
    if not path.exists():
        raise InputError(path, "there is no such file or folder. Check the path.")
    if path.name.upper() == "DICOMDIR":
        return list_files(path.parent)
    if kind_of(path) is not Kind.ZIP:
        return Listing(path, path.absolute(), [path.absolute()])
    scratch = Scratch()
    _extract(path, scratch.path / "zip")
    return Listing(path, scratch.path / "zip", _walk(scratch.path / "zip"), scratch)


def _walk(folder: Path) -> list[Path]:
    files: list[Path] = []
    root = folder.absolute()
    for parent, subfolders, names in os.walk(root):
        subfolders[:] = sorted(name for name in subfolders if name != "__MACOSX")
        files += [Path(parent, name) for name in sorted(names) if not name.startswith("._")]
        if len(files) > MOST_FILES or len(Path(parent).parts) > len(root.parts) + _DEEPEST:
            raise InputError(
                folder, f"it is past the limit of {MOST_FILES} files or {_DEEPEST} levels. Name the series' folder."
            )
    return [file for file in files if file.is_file()]


def check_expansion(path: Path, archive: zipfile.ZipFile, largest: float = _LARGEST_UNZIPPED) -> None:
    """zipfile never yields more than a member declares, so the declared sizes bound what comes out."""
    total = sum(member.file_size for member in archive.infolist())
    allowed = min(largest, max(_HIGHEST_RATIO * path.stat().st_size, _ALWAYS_ALLOWED))
    if total > allowed or len(archive.infolist()) > MOST_FILES:
        raise InputError(
            path,
            f"it would expand to {total / 1e9:.3g} GB, past the limit for its size. "
            "If it is genuine, unzip it yourself.",
        )


def _extract(path: Path, folder: Path) -> None:
    with reading(path, "a zip", *ZIP_FAULTS), zipfile.ZipFile(path) as archive:
        check_expansion(path, archive)
        for member in archive.infolist():
            name = PurePosixPath(member.filename.replace("\\", "/"))
            if name.is_absolute() or ".." in name.parts or len(name.parts) > _DEEPEST:
                raise InputError(
                    path, "one of its members points outside its folder, so it is unsafe. Zip the export again."
                )
            if member.flag_bits & 1:
                raise InputError(path, "it is protected by a password. Unzip it yourself.")
        if sum(member.file_size for member in archive.infolist()) > shutil.disk_usage(folder.parent).free:
            raise InputError(path, "there is no room to unzip it in the temporary folder. Free space, or set TMPDIR.")
        archive.extractall(folder)
