"""Small charts, laid out here and drawn as SVG by the template, so that their labels stay escaped text."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from tracermap.imaging.grid import Array
from tracermap.pipelines.report.colours import COLOURS
from tracermap.pipelines.report.numbers import tick_text

WIDTH = 340
GREY, RED = 8, 1
_LEFT, _RIGHT, _TOP, _BELOW, _ROW = 54, 12, 8, 32, 12
_LETTER, _LONGEST_NAME = 6.7, 26
_MOST_POINTS, _MOST_DECADES = 400, 5
Style = Literal["line", "thin", "dashed", "points", "area", "bars"]
Ticks = list[tuple[float, str]]


@dataclass(frozen=True)
class Trace:
    x: Array
    y: Array
    style: Style = "line"
    """For bars, each pair of points is one stroke."""
    colour: int = 0
    label: str = ""

    @classmethod
    def error_bars(cls, x: Array, y: Array, x_sd: Array | float, y_sd: Array | float, colour: int = 0) -> "Trace":
        ends = [np.column_stack([at - sd, at + sd]) for at, sd in ((x, x_sd), (y, y_sd))]
        known = np.isfinite(ends).all(axis=(0, 2))
        return cls(ends[0][known].ravel(), ends[1][known].ravel(), "bars", colour)


@dataclass(frozen=True)
class Axis:
    label: str
    low: float
    high: float
    is_log: bool = False
    names: Sequence[str] = ()
    """Of the places 0, 1 and so on, in place of numbers."""

    @classmethod
    def over(cls, label: str, parts: Sequence[Array], *, from_zero: bool = True) -> "Axis":
        values = np.concatenate([*parts, [0.0] * from_zero])
        values = values[np.isfinite(values)]
        low, high = (float(values.min()), float(values.max())) if len(values) else (0.0, 0.0)
        margin = 0.05 * max(high - low, 0.1 * abs(high)) or 1.0
        return cls(label, low - margin * (low != 0 or not from_zero), high + margin)

    def place(self, values: Array) -> Array:
        """From 0 to 1 along it."""
        if self.is_log:
            return np.asarray(np.log(np.where(values > 0, values, np.nan) / self.low) / np.log(self.high / self.low))
        return np.asarray((values - self.low) / (self.high - self.low))

    def ticks(self, most: int) -> Ticks:
        if self.names:
            return list(zip(self.place(np.arange(len(self.names))).tolist(), self.names, strict=True))
        values = _log_ticks(self.low, self.high, most) if self.is_log else ticks_between(self.low, self.high, most)
        return list(zip(self.place(values).tolist(), map(tick_text, values.tolist()), strict=True))


@dataclass(frozen=True)
class Panel:
    """A chart's axes and traces in pixels."""

    height: int
    frame: tuple[int, int, int, int]
    """Left, top, right and bottom."""
    x_ticks: Ticks
    y_ticks: Ticks
    top_ticks: Ticks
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
    x_axis: Axis | None = None
    log_from: float | None = None
    """With this, the chart is drawn again on a logarithmic axis that reaches this value."""
    dates: Ticks = field(default_factory=list)
    """A second scale along the top."""
    names: Sequence[str] = ()
    """With these, y is a row from the top, and each row is named."""

    @property
    def legend(self) -> list[tuple[str, str]]:
        return list({trace.label: COLOURS[trace.colour % len(COLOURS)] for trace in self.traces if trace.label}.items())

    @property
    def panels(self) -> list[Panel]:
        x = self.x_axis or Axis.over(self.x_label, [trace.x for trace in self.traces])
        x = replace(x, high=self.x_end) if self.x_end and self.x_end > x.low else x
        if self.names:
            rows = Axis("", len(self.names) - 0.4, -0.6, names=[_shortened(name) for name in self.names])
            return [_panel(self.traces, x, rows, _ROW * len(self.names) + 4)]
        y = Axis.over(self.y_label, [trace.y[trace.x <= x.high] for trace in self.traces])
        if self.residuals:
            reach = Axis.over("", [np.abs(trace.y) for trace in self.residuals]).high
            zero, strip = Trace(np.array([x.low, x.high]), np.zeros(2), "thin", GREY), Axis("Off (%)", -reach, reach)
            upper = _panel(self.traces, replace(x, label=""), y, 115)
            return [upper, _panel([zero, *self.residuals], x, strip if reach > 1 else Axis("Off (%)", -1.1, 1.1), 44)]
        if self.log_from is None or not 0 < self.log_from < y.high:
            return [_panel(self.traces, x, y, 150, self.dates)]
        label = f"Log scale {self.y_label[self.y_label.find('(') :]}"
        log = Axis(label, max(self.log_from / 2, y.high / 10**_MOST_DECADES), 1.3 * y.high, is_log=True)
        return [_panel(self.traces, replace(x, label=""), y, 110, self.dates), _panel(self.traces, x, log, 90)]


def ticks_between(low: float, high: float, most: int) -> Array:
    """Round numbers. One alone would be no scale, so there are always two, even if that makes more than `most`."""
    steps = 10 ** np.floor(np.log10((high - low) / most)) * np.array([10, 5, 2, 1, 0.5])
    choices = [np.arange(np.ceil(low / step), np.floor(high / step + 1e-9) + 1) * step for step in steps]
    enough = [ticks for ticks in choices if len(ticks) >= 2]
    return np.asarray(max((ticks for ticks in enough if len(ticks) <= most + 1), key=len, default=enough[0]))


def _log_ticks(low: float, high: float, most: int) -> Array:
    decades = 10 ** np.arange(np.floor(np.log10(low)), np.log10(high))
    for factors in ((1, 2, 5), (1, 3), (1,)):
        ticks = np.outer(decades, factors).ravel()
        if len(ticks := ticks[(ticks >= low) & (ticks <= high)]) <= most + 1:
            break
    return ticks if len(ticks) >= 2 else ticks_between(low, high, 3)


def _shortened(name: str) -> str:
    """Names in a study differ at their ends."""
    half = _LONGEST_NAME // 2
    return name if len(name) <= _LONGEST_NAME else f"{name[:half]}…{name[1 - half :]}"


def _panel(traces: list[Trace], x: Axis, y: Axis, height: int, dates: Ticks | None = None) -> Panel:
    left = max(_LEFT, round(8 + _LETTER * max(map(len, y.names), default=0)))
    top, right = _TOP + 10 * bool(dates), WIDTH - _RIGHT
    bottom = top + height

    def across(places: Array | float) -> Array:
        return np.asarray(np.round(left + (right - left) * places, 1))

    def up(places: Array | float) -> Array:
        return np.asarray(np.round(bottom - height * places, 1))

    paths: list[tuple[str, str, str]] = []
    for trace in traces:
        a, b = x.place(trace.x), y.place(trace.y)
        if trace.style in ("bars", "dashed"):
            a, b = np.clip(a, 0, 1), np.clip(np.nan_to_num(b) if y.is_log else b, 0, 1)
        shown = np.flatnonzero((np.abs(a - 0.5) <= 0.501) & (np.abs(b - 0.5) <= 0.501))
        if trace.style not in ("points", "bars") and len(shown) > _MOST_POINTS:
            shown = shown[np.linspace(0, len(shown) - 1, _MOST_POINTS).astype(int)]
        points = [f"{u} {v}" for u, v in zip(across(a[shown]).tolist(), up(b[shown]).tolist(), strict=True)]
        if points:
            paths.append((trace.style, COLOURS[trace.colour % len(COLOURS)], _path(points, trace.style, bottom)))
    return Panel(
        bottom + (_BELOW if x.label else 15),
        (left, top, right, bottom),
        [(float(across(at)), text) for at, text in x.ticks(max((right - left) // 52, 2))],
        [(float(up(at)), text) for at, text in y.ticks(2 + height // 30)],
        [(float(across(x.place(np.array(at)))), text) for at, text in dates or [] if x.low <= at <= x.high],
        paths,
        x.label,
        y.label,
    )


def _path(points: list[str], style: str, bottom: int) -> str:
    if style == "points":
        return "".join(f"M{point}h0" for point in dict.fromkeys(points))  # a line of no length, with round ends
    if style == "bars":
        return "".join(f"M{start}L{end}" for start, end in zip(points[::2], points[1::2], strict=False))
    return "M" + "L".join(points) + f"V{bottom}H{points[0].split()[0]}Z" * (style == "area")
