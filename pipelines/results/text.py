"""Numbers and tables as text, for the terminal and the report."""

import math
from typing import Any

from tracermap.imaging.tables.write import Row
from tracermap.kinetics.core.contract import Setting


def short(value: Any) -> str:
    if value is None or isinstance(value, str | int):
        return "" if value is None else str(value)
    return "n/a" if not math.isfinite(value) else f"{value:.0f}" if 1e4 <= abs(value) < 1e9 else f"{value:.4g}"


def setting_text(setting: Setting) -> str:
    """As the option would be written."""
    return setting.value if isinstance(setting.value, str) else f"{setting.value:.4g}{setting.units}"


def text_table(rows: list[Row], names: list[str]) -> str:
    cells = [names, *([short(row.get(name)) for name in names] for row in rows)]
    widths = [max(len(line[column]) for line in cells) for column in range(len(names))]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in cells)
