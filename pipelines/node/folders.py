"""Where things lie in the node's folder, and writing that survives a power cut.

    index.html
    .key                                     the secret behind the pseudonyms
    .work/                                   unfinished files, cleared at each start
    patient-…/state.json
    patient-…/received/study-…/series-…/….dcm
    patient-…/therapy-1/2/{tia,dose}/        the second version of the first therapy's result

Every name is a keyed hash or a count, so no received value ever becomes part of a path.
"""

import hmac
import os
import secrets
import shutil
from pathlib import Path
from tempfile import mkdtemp, mkstemp

from tracermap.imaging.errors import InputError

RECEIVED = "received"
PRIVATE = 0o700
_KEY_BYTES = 32


class Folders:
    def __init__(self, root: Path) -> None:
        self.root, self.work = root, root / ".work"
        shutil.rmtree(self.work, ignore_errors=True)
        self.work.mkdir(PRIVATE, exist_ok=True)
        key = root / ".key"
        if not key.exists() and not self.patients():
            self.write(key, secrets.token_bytes(_KEY_BYTES))
        self._key = key.read_bytes() if key.exists() else b""
        if len(self._key) != _KEY_BYTES:
            problem = (
                "it is lost or damaged, so new scans would not find their patient. Restore it, or start a new folder."
            )
            raise InputError(key, problem)

    def pseudonym(self, *values: str, digits: int = 12) -> str:
        """Without the key, a guess at the patient's ID cannot be checked."""
        return hmac.new(self._key, repr(values).encode(errors="backslashreplace"), "sha256").hexdigest()[:digits]

    def patients(self) -> list[str]:
        return sorted(folder.name for folder in self.root.glob("patient-*") if folder.is_dir())

    def received(self, patient: str) -> Path:
        return self.root / patient / RECEIVED

    def scratch(self) -> Path:
        return Path(mkdtemp(dir=self.work))

    def write(self, path: Path, *parts: bytes | memoryview, mode: int = 0o600) -> None:
        """When this returns, the file is whole and on the disk. Before that, it is not there at all."""
        descriptor, staged = mkstemp(dir=self.work)
        try:
            with os.fdopen(descriptor, "wb") as file:
                file.writelines(parts)
                file.flush()
                os.fsync(descriptor)
            if mode != 0o600:
                Path(staged).chmod(mode)
            self.move(Path(staged), path)
        except BaseException:
            Path(staged).unlink(missing_ok=True)
            raise

    def move(self, source: Path, target: Path) -> None:
        self._make(target.parent)
        source.replace(target)
        sync(target.parent)

    def _make(self, folder: Path) -> None:
        if not folder.is_dir():
            self._make(folder.parent)
            folder.mkdir(PRIVATE if RECEIVED in folder.relative_to(self.root).parts else 0o777, exist_ok=True)
            sync(folder.parent)


def sync(path: Path) -> None:
    """A new name is on the disk only once its folder is. Windows has no way to ask for that."""
    if os.name == "nt" and path.is_dir():
        return
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
