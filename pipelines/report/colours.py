"""The colours of charts and maps."""

import numpy as np

from tracermap.imaging.grid import Array

COLOURS = ("#0b62a4", "#d1495b", "#2a9d62", "#e08e0b", "#7b5ea7", "#00a0b0", "#8c6d46", "#d36ba6", "#5c6770", "#9aa800")
SCALES = {
    "inferno": "050417 290b55 57106e 84206b ae305c d44842 f06f20 fc9f07 f7d340 fcffa4",
    "viridis": "471063 46337f 3b528b 2e6f8e 23888e 1fa187 3bbb75 73d056 b8de29 fde725",
    "hot iron": "000000 ff0000 ffff00 ffffff",
    "rainbow": "000000 5000a0 0040ff 00c0e0 00c000 ffff00 ff8000 ff0000",
    "blue to red": "1f4e9e 7fb0dc f4f4f4 ee9a78 b01828",
    "grey": "000000 ffffff",
    "inverse grey": "ffffff 000000",
}
"""Evenly spaced colours. The first two scales are by van der Walt, Smith and Firing (CC0)."""


def channels(colours: str) -> Array:
    """(colours, 3), from their hexadecimal codes."""
    return np.frombuffer(bytes.fromhex(colours.replace("#", "")), np.uint8).reshape(-1, 3)


def ramp(scale: str, count: int = 256) -> Array:
    anchors = channels(SCALES[scale])
    places = np.linspace(0, len(anchors) - 1, count)
    blended = [np.interp(places, np.arange(len(anchors)), channel) for channel in anchors.T]
    return np.column_stack(blended).round().astype(np.uint8)
