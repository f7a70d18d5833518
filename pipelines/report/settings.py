"""The settings that played a part in a run, as a table."""

from collections.abc import Mapping
from typing import Any

from tracermap.pipelines.options.index import is_key
from tracermap.pipelines.report.columns import Table, readable
from tracermap.pipelines.results.text import short

Settings = Mapping[str, Mapping[str, Any]]

_OF_NO_NUMBER = {"out", "config", "overwrite", "quiet", "workers", "memory", "scheduler", "no_report", "label"}
_OF_MAPS = {"motion", "register", "resolution"}
_OF_TABLES = {"kind", "date_order"}
"""The last two sets have defaults that only one kind of input uses."""
_MOST_LISTED = 60


def used_settings(settings: Settings, *, has_maps: bool) -> Settings:
    """Without what only steers the computer, and the defaults that say nothing or did not apply."""
    idle = _OF_TABLES if has_maps else _OF_MAPS

    def is_used(name: str, each: Mapping[str, Any]) -> bool:
        is_empty = each["value"] is False or each["value"] in (None, [], "")
        return name not in _OF_NO_NUMBER and not (each["origin"] == "default" and (is_empty or name in idle))

    return {name: each for name, each in settings.items() if is_used(name, each)}


def settings_table(settings: Settings) -> Table:
    rows = []
    for name, each in settings.items():
        source = [each.get("source"), f"the file said {value_text(each['file_said'])}" if "file_said" in each else ""]
        described = {"value": value_text(each["value"]), "origin": each["origin"]}
        rows.append({"setting": name.replace("_", " "), **described, "source": "; ".join(filter(None, source))})
    return readable(rows)


def value_text(value: Any) -> str:
    if isinstance(value, list | tuple):
        more = f" and {len(value) - _MOST_LISTED} more" * (len(value) > _MOST_LISTED)
        return ", ".join(map(value_text, value[:_MOST_LISTED])) + more
    if isinstance(value, str) and is_key(value):
        return ": ".join(["a file", *value.split(":", 2)[2:]])
    return (
        ("no", "yes")[value] if isinstance(value, bool) else short(value) if not isinstance(value, dict) else str(value)
    )
