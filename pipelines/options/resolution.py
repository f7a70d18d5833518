"""The value of `--resolution`."""

import re
from typing import Any, Literal

from tracermap.imaging.errors import InputError
from tracermap.imaging.units import quantity

Resolution = Literal["auto", "off"] | tuple[float, ...]
"""Or the FWHM in millimetres along the image's z, y and x."""

_LIMITS_MM = (0.3, 40.0)


def resolution(value: Any, source: str) -> Resolution:
    written = ",".join(map(str, value if isinstance(value, list | tuple) else [value])).replace(";", ",")
    if written.lower() in ("auto", "true"):
        return "auto"
    if written.lower() in ("off", "false"):
        return "off"
    # A comma after a digit is a decimal mark, since each width ends in its unit.
    widths = [quantity(word, "mm", source) for word in re.split(r"(?<!\d),", written)]
    if len(widths) not in (1, 3) or not all(_LIMITS_MM[0] <= width <= _LIMITS_MM[1] for width in widths):
        raise InputError(
            source,
            f"{value!r} is not auto, off, or one or three widths from {_LIMITS_MM[0]:g} to {_LIMITS_MM[1]:g} mm. "
            "Write it like 13mm, or 6mm,6mm,5mm for x, y and z.",
        )
    return tuple(widths * 3)[2::-1]
