"""Options from a call and a settings file, checked; and the settings file that repeats a run."""

import difflib
import os
import tomllib
from dataclasses import fields
from datetime import datetime, time
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from tracermap.imaging.errors import InputError
from tracermap.imaging.text import read_text
from tracermap.pipelines.options import JOBS, PATHS, REPEATABLE, RUN_CONTROL

FORMAT = 1
_LARGEST_BYTES = 10**6


def flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def make_options(job: str, given: dict[str, Any]) -> Any:
    """The result also has `given`: the names that did not take their defaults."""
    options_class = JOBS[job][0]
    types = {field.name: field.type for field in fields(options_class)}
    given = {name: value for name, value in given.items() if value is not None}
    stored = _from_file(Path(given["config"]), job, set(types)) if "config" in given else {}
    values = {}
    for name, value in (stored | given).items():
        source = flag(name) if name in given else f"{given['config']}: {name}"
        values[name] = _checked(name, value, types[name], source)
    options = options_class(**values)
    options.given = set(values)
    return options


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path, _LARGEST_BYTES))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(
            path, f"it is not valid TOML ({error}). Put text and quantities in quotes, as in '35min'."
        ) from None


def _from_file(path: Path, job: str, names: set[str]) -> dict[str, Any]:
    """Options stand at the top, or in a table named after the job. Paths count from the file's folder."""
    content = {key.lower().lstrip("-").replace("-", "_"): value for key, value in read_toml(path).items()}
    if str(content.pop("format", FORMAT)) != str(FORMAT):
        raise InputError(path, f"its format is not {FORMAT}, which this release reads. Update tracermap.")
    if (written_for := content.pop("command", job)) != job and {job, written_for} != {"bids", "pet"}:
        raise InputError(path, f"it holds settings for tracermap {written_for}, not {job}. Use that command.")
    tables = {name: content.pop(name) for name in JOBS if isinstance(content.get(name), dict)}
    content |= {key.lower().replace("-", "_"): value for key, value in tables.get(job, {}).items()}
    for name in content.keys() - (names - {"config", "affine"}):
        nearest = difflib.get_close_matches(name, names, 1)
        hint = f"Did you mean {nearest[0]}?" if nearest else f"See tracermap {job} --help."
        raise InputError(path, f"{name!r} is not an option of {job}. {hint}")
    return {name: anchored(name, value, path.parent) for name, value in content.items()}


def anchored(name: str, value: Any, folder: Path) -> Any:
    """A path option's value as seen from `folder`. A reference may be a region's name instead."""
    if name not in PATHS or not isinstance(value, str | list):
        return value
    if isinstance(value, list):
        return [anchored(name, item, folder) for item in value]
    path = folder.absolute() / os.path.expanduser(value)
    is_file = os.path.exists(path) or os.path.exists(str(path).rpartition(":")[0])
    return str(path) if is_file or name != "reference" else value


def _checked(name: str, value: Any, kind: Any, source: str) -> Any:
    if name in REPEATABLE:
        return [_plain(item) for item in (value if isinstance(value, list | tuple) else [value])]
    choices = [arg for part in (kind, *get_args(kind)) if get_origin(part) is Literal for arg in get_args(part)]
    if choices:
        choice = {True: "on", False: "off"}[value] if isinstance(value, bool) else str(value).lower()
        if choice not in choices:
            raise InputError(source, f"{value!r} is not one of {', '.join(choices)}. Choose among them.")
        return choice
    if kind is bool:
        if not isinstance(value, bool):
            raise InputError(source, f"{value!r} is not true or false. Write one of them, without quotes.")
        return value
    for number in {int, float} & set(get_args(kind)):
        try:
            if 0 < number(value) < 1e6:
                return number(value)
        except (TypeError, ValueError):
            pass
        raise InputError(source, f"{value!r} is not a positive number. Give one.")
    if name == "times" and isinstance(value, list | tuple):
        return ",".join(map(str, value))
    if name != "frames" and isinstance(value, list):
        raise InputError(source, "it takes one value, not a list. Give one.")
    return _plain(value)


def _plain(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return str(value) if isinstance(value, int | float | datetime | time) else value


def require(options: Any, name: str, what: str) -> Any:
    if (value := getattr(options, name)) is None or (isinstance(value, list) and not value):
        raise InputError(what, "it is missing. See --help.")
    return value


def repeatable_options(options: Any) -> dict[str, Any]:
    """The options that decide a run's numbers. Anything in memory is only named as such."""

    def stored(name: str, value: Any) -> Any:
        if isinstance(value, list) and name in REPEATABLE:
            return [stored(name, item) for item in value]
        return anchored(name, value, Path()) if isinstance(value, str | int | float) else "(in memory)"

    chosen = ((f.name, getattr(options, f.name)) for f in fields(options) if f.name not in RUN_CONTROL)
    return {name: stored(name, value) for name, value in chosen if value is not None}
