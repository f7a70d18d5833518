"""Small line charts, laid out here and drawn as SVG by the template, so that their labels stay escaped text."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from tracermap.imaging.grid import Array

COLOURS = ("#0b62a4", "#d1495b", "#2a9d62", "#e08e0b", "#7b5ea7", "#00a0b0", "#8c6d46", "#d36ba6", "#5c6770", "#9aa800")
WIDTH, _LEFT, _RIGHT, _TOP, _BELOW = 320, 54, 10, 8, 30
_MOST_POINTS = 240


@dataclass(frozen=True)
class Trace:
    x: Array
    y: Array
    style: Literal["line", "thin", "points", "area"] = "line"
    colour: int = 0
    label: str = ""


@dataclass(frozen=True)
class Panel:
    """A chart's axes and traces in pixels."""

    height: int
    frame: tuple[int, int, int, int]
    """Left, top, right and bottom."""
    x_ticks: list[tuple[int, str]]
    y_ticks: list[tuple[int, str]]
    paths: list[tuple[str, str, str]]
    """Style, colour and SVG path."""
    x_label: str
    y_label: str


@dataclass(frozen=True)
class Chart:
    title: str
    x_label: str
    y_label: str
    traces: list[Trace]
    note: str = ""
    residuals: list[Trace] = field(default_factory=list)
    """In percent, for a strip below."""
    x_end: float | None = None

    @property
    def legend(self) -> list[tuple[str, str]]:
        return list({trace.label: COLOURS[trace.colour % len(COLOURS)] for trace in self.traces if trace.label}.items())

    @property
    def panels(self) -> list[Panel]:
        x = _span([trace.x for trace in self.traces])
        x = (x[0], self.x_end or x[1])
        y = _span([trace.y[trace.x <= x[1]] for trace in self.traces])
        if not self.residuals:
            return [_panel(self.traces, x, y, 150, self.x_label, self.y_label)]
        reach = max(np.abs(_span([trace.y for trace in self.residuals])).max(), 1)
        zero = Trace(np.array(x), np.zeros(2), "thin", 8)
        return [
            _panel(self.traces, x, y, 120, "", self.y_label),
            _panel([zero, *self.residuals], x, (-reach, reach), 40, self.x_label, "resid. %"),
        ]


def _span(parts: list[Array]) -> tuple[float, float]:
    values = np.concatenate([*parts, [0.0]])
    low, high = values[np.isfinite(values)].min(), values[np.isfinite(values)].max()
    margin = 0.04 * (high - low) or 1.0
    return float(low - margin * (low < 0)), float(high + margin)


def _ticks(low: float, high: float, most: int) -> Array:
    steps = 10 ** np.floor(np.log10((high - low) / most)) * np.array([1, 2, 5, 10])
    step = steps[np.argmax((high - low) / steps <= most)]
    return np.asarray(np.arange(np.ceil(low / step), high / step) * step + 0.0)


def _panel(
    traces: list[Trace], x: tuple[float, float], y: tuple[float, float], height: int, x_label: str, y_label: str
) -> Panel:
    right, bottom = WIDTH - _RIGHT, _TOP + height

    def across(values: Array) -> Array:
        return np.asarray(np.interp(values, x, (_LEFT, right)))

    def up(values: Array) -> Array:
        return np.asarray(np.interp(values, y, (bottom, _TOP)))

    paths: list[tuple[str, str, str]] = []
    for trace in traces:
        shown = np.flatnonzero(np.isfinite(trace.x) & np.isfinite(trace.y) & (trace.x <= x[1]))
        shown = shown[:: len(shown) // _MOST_POINTS + 1]
        points = [f"{a:.1f} {b:.1f}" for a, b in zip(across(trace.x[shown]), up(trace.y[shown]), strict=True)]
        if points:
            # A point is a line of no length with round ends.
            path = "".join(f"M{point}h0" for point in points) if trace.style == "points" else "M" + "L".join(points)
            path += f"V{up(np.zeros(1))[0]:.1f}H{points[0].split()[0]}Z" * (trace.style == "area")
            paths.append((trace.style, COLOURS[trace.colour % len(COLOURS)], path))
    x_ticks, y_ticks = _ticks(*x, 6), _ticks(*y, 3 + height // 60)
    return Panel(
        bottom + (_BELOW if x_label else 2),
        (_LEFT, _TOP, right, bottom),
        [(round(at), f"{tick:g}" * bool(x_label)) for at, tick in zip(across(x_ticks), x_ticks, strict=True)],
        [(round(at), f"{tick:.4g}") for at, tick in zip(up(y_ticks), y_ticks, strict=True)],
        paths,
        x_label,
        y_label,
    )
