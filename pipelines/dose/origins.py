"""Where the inputs of `tia` lay. Only DICOM output, and a folder that lacks its regions, need them again."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from tracermap.imaging.masks import split_choice
from tracermap.pipelines.dose.cycles import Cycle
from tracermap.pipelines.options.groups import Source
from tracermap.pipelines.options.index import resolved
from tracermap.pipelines.options.settings import as_list
from tracermap.pipelines.results.record import digest


@dataclass(frozen=True)
class SourceFiles:
    """Under another account than the one that ran `tia`, the paths are keys, which lead to no file."""

    scans: list[str] = field(default_factory=list)
    series: str | None = None
    regions: str | None = None
    regions_on: int | None = None
    regions_sha256: str | None = None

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
        return cls(scans, series and str(series), regions and str(regions), drawn_on and int(drawn_on), checksum)

    def has_regions(self, given: Source) -> bool:
        """Whether this is the file that `tia` took its regions from, wherever it has moved."""
        if not isinstance(given, str) or self.regions is None:
            return False
        path = split_choice(given)[0]
        is_same_path = str(path) == str(split_choice(self.regions)[0])
        return is_same_path or (Path(path).is_file() and digest([Path(path)]) == self.regions_sha256)
