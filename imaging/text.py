"""Text files, whichever of the usual encodings they were saved in."""

from pathlib import Path

from tracermap.imaging.errors import InputError, reading

LARGEST_BYTES = 64_000_000


def read_bytes(path: Path, largest: int = LARGEST_BYTES) -> bytes:
    with reading(path, "a file"), path.open("rb") as file:
        data = file.read(largest + 1)
    if len(data) > largest:
        raise InputError(
            path, f"it is over the limit of {largest // 10**6} MB for such a file. Check the path, or split it."
        )
    return data


def read_text(path: Path, largest: int = LARGEST_BYTES) -> str:
    from charset_normalizer import from_bytes

    matches = from_bytes(read_bytes(path, largest), cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1)
    match = next((match for match in matches if match.encoding == "utf_8"), matches.best())
    if match is None:
        raise InputError(path, "it is not text. Save it as UTF-8.")
    return str(match)
