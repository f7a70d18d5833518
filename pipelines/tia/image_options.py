"""The options of `tia` that only scans have."""

from dataclasses import dataclass
from typing import ClassVar

from tracermap.pipelines.options.groups import Source, choice, path


@dataclass(frozen=True, kw_only=True)
class Registration:
    heading: ClassVar[str] = "Registration"

    register: str = choice("How later scans are aligned with the first.", "rigid", "deformable", "off", default="rigid")
    ct: tuple[Source, ...] = path(
        "Each scan's CT, to register through. Repeat it, in the order of the scans.", "SCAN", repeatable=True
    )
