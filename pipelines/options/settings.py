"""Settings files: those that users write, and the one that repeats a run."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tracermap.imaging.errors import InputError
from tracermap.imaging.text import read_text

FORMAT = 2
"""Format 1 is the same, but for its keys: it has the paths themselves."""
IN_MEMORY = "(in memory)"
_COMMANDS = ("demo", "inspect", "convert", "tacs", "pet", "tia", "train", "dose", "bids")
_LARGEST_BYTES = 10**6


def read_toml(path: Path) -> dict[str, Any]:
    import tomllib

    try:
        return tomllib.loads(read_text(path, _LARGEST_BYTES))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(
            path, f"it is not valid TOML ({error}). Put text and quantities in quotes, as in '35min'."
        ) from None


def read_settings(path: Path, job: str) -> dict[str, Any]:
    """Options stand at the top, or in a table named after the job."""
    content = _with_plain_keys(read_toml(path))
    written_by_a_run = content.keys() >= {"format", "command", "dicom_out", "no_report"}
    if str(content.pop("format", FORMAT)) not in ("1", str(FORMAT)):
        raise InputError(path, f"its format is not 1 or {FORMAT}, which this release reads. Update tracermap.")
    if (written_for := str(content.pop("command", job))) != job and {job, written_for} != {"bids", "pet"}:
        raise InputError(path, f"it holds settings for tracermap {written_for}, not {job}. Use that command.")
    if written_by_a_run and job == "dose" and not content.keys() & {"method", "kernel"}:
        content["method"] = "local"  # the only method of release 0.1.0, which did not name it
    tables = {name: content.pop(name) for name in _COMMANDS if isinstance(content.get(name), dict)}
    return content | _with_plain_keys(tables.get(job, {}))


def _with_plain_keys(table: Mapping[str, Any]) -> dict[str, Any]:
    return {key.lower().lstrip("-").replace("-", "_"): value for key, value in table.items()}


def settings_text(job: str, options: Mapping[str, Any]) -> str:
    import tomli_w

    heading = (
        f"# Repeat this run with: tracermap {job} --config settings.toml -o OUT\n"
        "# Keys stand for paths. Only the account that made the run can resolve them; another is asked for the paths.\n"
    )
    kept = {name: value for name, value in options.items() if name != "affine"}
    return heading + tomli_w.dumps({"format": FORMAT, "command": job, **kept})


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def anchored(name: str, value: Any, folder: Path) -> Any:
    """A path option's value as seen from `folder`. A reference, or the blood, may be a region's name instead."""
    if isinstance(value, list):
        return [anchored(name, item, folder) for item in value]
    if not isinstance(value, str):
        return value
    path = folder.absolute() / os.path.expanduser(value)
    is_file = os.path.exists(path) or os.path.exists(str(path).rpartition(":")[0])
    is_name = (name == "blood" and value == "auto") or (name in ("reference", "blood") and not is_file)
    return value if is_name else str(path)
