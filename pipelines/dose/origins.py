"""Where the inputs of `tia` lay. DICOM output needs them again, as does a folder that lacks its regions or CT."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from tracermap.imaging.grid import Grid
from tracermap.imaging.load import load_scans
from tracermap.imaging.masks import split_choice
from tracermap.imaging.series import Series
from tracermap.pipelines.dose.cycles import Cycle
from tracermap.pipelines.options.groups import Source
from tracermap.pipelines.options.index import resolved
from tracermap.pipelines.options.settings import as_list
from tracermap.pipelines.results.record import Record, digest


@dataclass(frozen=True)
class SourceFiles:
    """Under another account than the one that ran `tia`, the paths are keys, which lead to no file."""

    scans: list[str] = field(default_factory=list)
    series: str | None = None
    regions: str | None = None
    regions_on: int | None = None
    regions_sha256: str | None = None
    cts: list[str] = field(default_factory=list)
    """Those that `tia` registered through, if they are all still there."""

    @classmethod
    def of(cls, cycle: Cycle) -> Self:
        """A bare map is its own first scan."""
        if cycle.result is None:
            return cls([cycle.source])
        record = cycle.result.record

        def given(name: str) -> list[Any]:
            return as_list(resolved(record.settings.get(name, {}).get("value")))

        series, regions, drawn_on = (next(iter(given(name)), None) for name in ("series", "regions", "regions_on"))
        checksum = next((each.get("sha256") for each in record.earlier_inputs if each.get("role") == "regions"), None)
        series = record.results.get("scan_series", series)  # those that were chosen from a patient's folder
        scans = [str(each) for each in given("source")]
        cts = [str(each) for each in given("ct")] * all(os.path.exists(str(each)) for each in given("ct"))
        return cls(scans, series and str(series), regions and str(regions), drawn_on and int(drawn_on), checksum, cts)

    def has_regions(self, given: Source) -> bool:
        """Whether this is the file that `tia` took its regions from, wherever it has moved."""
        if not isinstance(given, str) or self.regions is None:
            return False
        path = split_choice(given)[0]
        is_same_path = str(path) == str(split_choice(self.regions)[0])
        return is_same_path or (Path(path).is_file() and digest([Path(path)]) == self.regions_sha256)

    def first_scan(self, like: Source, grid: Grid, record: Record) -> Series | None:
        """The earliest scan on the maps' grid, in `like` or else where `tia` read it."""
        paths, series = (self.scans, self.series) if like is None else ([like], None)
        scans = [scan for path in paths if os.path.exists(path) for scan in load_scans(path, series)]
        matching = [scan for scan in scans if scan.grid.matches(grid)]
        if not matching:
            return None
        first = min(matching, key=lambda scan: str(scan.timeline.zero))
        record.patients.add(first.patient)
        return first
