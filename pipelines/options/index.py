"""The user's private index, from the opaque keys in outputs to the paths that they stand for.

Folders and files are often named after the patient, so no output holds a path. The index has one small file for each
key, so that runs in parallel need no lock.
"""

import hmac
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

PREFIX = "private:"
_DIGITS = 24
_KEY = re.compile(rf"{PREFIX}([0-9a-f]{{{_DIGITS}}})(:.*)?", re.DOTALL)
"""A choice of regions may follow it, as it follows a mask's path."""
_SECRET_OF_THIS_PROCESS = os.urandom(32).hex()


def key_for(value: str) -> str:
    """The same value always gets the same key. Where the index cannot be written, the key stands for nothing."""
    name = keyed_hash(value)
    with suppress(OSError):
        if _read(path := _folder() / name) != value:
            _write(path, value)
    return PREFIX + name


def keyed_hash(value: str) -> str:
    """Only the holder of the index can check a guess against it."""
    return hmac.new(os.fsencode(_secret()), os.fsencode(value), "sha256").hexdigest()[:_DIGITS]


def _secret() -> str:
    try:
        folder = _folder()
        folder.mkdir(0o700, parents=True, exist_ok=True)
        # Runs that race may each make a secret. Their keys still resolve, since that needs none.
        if not (secret := _read(folder / "secret")):
            _write(folder / "secret", secret := os.urandom(32).hex())
    except OSError:
        return _SECRET_OF_THIS_PROCESS
    return secret


def is_key(value: Any) -> bool:
    return isinstance(value, str) and _KEY.fullmatch(value) is not None


def resolved(value: Any) -> Any:
    """A value, or each of a list, with what its key stands for. A key that is not in the index stays as it is."""
    if isinstance(value, list):
        return [resolved(item) for item in value]
    if isinstance(value, str) and (key := _KEY.fullmatch(value)):
        with suppress(OSError):
            if stored := _read(_folder() / key[1]):
                return stored + (key[2] or "")
    return value


def _folder() -> Path:
    if chosen := os.environ.get("TRACERMAP_INDEX"):
        return Path(chosen)
    from platformdirs import user_data_path

    if not (data := user_data_path("tracermap", appauthor=False)).is_absolute():
        raise FileNotFoundError("This account has no home folder.")
    return data / "index"


def _read(path: Path) -> str | None:
    """The closing newline shows that the file was written whole."""
    content = os.fsdecode(path.read_bytes()) if path.is_file() else ""
    return content[:-1] if content.endswith("\n") else None


def _write(path: Path, value: str) -> None:
    with open(path, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(os.fsencode(value) + b"\n")
