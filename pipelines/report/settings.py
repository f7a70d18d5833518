"""The settings that played a part in a run, as a table."""

from collections.abc import Iterable, Mapping
from typing import Any

from tracermap.pipelines.options.index import is_key
from tracermap.pipelines.report.columns import Table, readable
from tracermap.pipelines.results.checks import CYCLES, REGISTRATION, Finding
from tracermap.pipelines.results.text import short

Settings = Mapping[str, Mapping[str, Any]]

_OF_NO_NUMBER = {"out", "config", "overwrite", "quiet", "workers", "memory", "scheduler", "no_report", "label"}
_MOST_LISTED = 60


def used_settings(settings: Settings, checks: Iterable[Finding]) -> Settings:
    """Without what only steers the computer, and the defaults that say nothing or did not apply.

    An `auto` that played a part has been replaced by what it found.
    """
    is_registered = any(each.check in (REGISTRATION.name, CYCLES.name) for each in checks)

    def is_used(name: str, each: Mapping[str, Any]) -> bool:
        is_idle = each["value"] is False or each["value"] in (None, [], "", "auto", "off")
        is_idle |= name == "register" and not is_registered
        return name not in _OF_NO_NUMBER and not (each["origin"] == "default" and is_idle)

    return {name: each for name, each in settings.items() if is_used(name, each)}


def settings_table(settings: Settings) -> Table:
    rows = []
    for name, each in settings.items():
        source = [each.get("source"), f"the file said {value_text(each['file_said'])}" if "file_said" in each else ""]
        described = {"value": value_text(each["value"]), "origin": each["origin"]}
        rows.append({"setting": setting_title(name), **described, "source": "; ".join(filter(None, source))})
    return readable(rows)


def setting_title(name: str) -> str:
    return name.replace("_", " ") + " (s)" * name.endswith(("frame_times", "frame_durations"))


def value_text(value: Any) -> str:
    if isinstance(value, list | tuple):
        more = f" and {len(value) - _MOST_LISTED} more" * (len(value) > _MOST_LISTED)
        return ", ".join(map(value_text, value[:_MOST_LISTED])) + more
    if isinstance(value, str) and is_key(value):
        return ": ".join(["a file", *value.split(":", 2)[2:]])
    return (
        ("no", "yes")[value] if isinstance(value, bool) else short(value) if not isinstance(value, dict) else str(value)
    )
