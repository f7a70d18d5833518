"""What a result's files are called."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tracermap.imaging.tables.write import Row, write_rows
from tracermap.pipelines.results.publish import RECORD
from tracermap.pipelines.results.record import Record


class Naming:
    """The plain names of a single run. BIDS has its own way."""

    record = RECORD

    def name(self, default: str) -> str:
        return default

    def table(self, rows: list[Row]) -> list[Row]:
        return rows

    def write_table(self, folder: Path, name: str, rows: list[Row]) -> None:
        """One of a result's further tables."""
        write_rows(folder / self.name(f"{name}.tsv"), rows)

    def sidecar(self, record: Record, inputs: Sequence[tuple[str, list[Path]]]) -> dict[str, Any]:
        """What the sidecars of all maps and of the table share. `inputs` are the files read, by their role."""
        return {}
