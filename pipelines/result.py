"""What a job returns, and how it is written to a folder and read back."""

import csv
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tracermap import __version__
from tracermap.imaging import nifti
from tracermap.imaging.errors import InputError, reading
from tracermap.imaging.grid import Array, Grid
from tracermap.imaging.series import Series
from tracermap.imaging.sidecar import read_json
from tracermap.imaging.tables.write import Row, columns_of, write_rows
from tracermap.imaging.voxels import Voxels, staged
from tracermap.kinetics.model import ModelError, Quantity, Status
from tracermap.pipelines.engine import Engine
from tracermap.pipelines.publish import RECORD, Destination, files_under
from tracermap.pipelines.record import FORMAT, Record, write_json

if TYPE_CHECKING:
    from tracermap.pipelines.report.page import Page

STATUS = Quantity("status", "code", "Status")
_SHOWN_ROWS = 20
_TEXT_COLUMNS = ("region", "model", "status_text")


@dataclass
class Map:
    quantity: Quantity
    voxels: Voxels

    @cached_property
    def window(self) -> tuple[float, float]:
        if self.quantity.name in ("status", "model"):
            return 0.0, float(max(Status) if self.quantity is STATUS else 3)
        stride = 2 * (self.voxels.nbytes // 1_600_000) + 1
        return nifti.display_window(
            np.concatenate([values.ravel()[::stride].copy() for *_, values in self.voxels.pieces()])
        )


class Naming:
    """How a result's files are named and its table laid out. BIDS has its own way."""

    record = RECORD

    def name(self, default: str) -> str:
        return default

    def table(self, rows: list[Row]) -> list[Row]:
        return rows

    def sidecar(self, result: "Result") -> dict[str, Any]:
        return {}


@dataclass
class Result:
    record: Record
    table: list[Row]
    """A dictionary for each region, as in `regions.tsv`."""
    grid: Grid | None = None
    layers: dict[str, Map] = field(default_factory=dict)
    tables: dict[str, list[Row]] = field(default_factory=dict)
    """Further tables by file name, without `.tsv`."""
    page: "Callable[[Result], Page] | None" = None
    dicom_source: Series | None = None
    workers: int = 1
    saved_to: str | None = None

    @cached_property
    def maps(self) -> dict[str, Any]:
        """Each map as a nibabel image."""
        import nibabel

        images = {}
        for name, layer in self.layers.items():
            assert self.grid is not None
            header = nifti.make_header(self.grid, 1, layer.window)
            voxels = layer.voxels if layer.voxels.seekable else staged(layer.voxels, in_memory=True)
            images[name] = nibabel.Nifti1Image(voxels.read_frame(0).T, header.get_best_affine(), header)
        return images

    @property
    def warnings(self) -> list[str]:
        return list(self.record.redact(self.record.warnings))

    def save(self, out: Any, *, overwrite: bool = False) -> None:
        with Destination(out, overwrite) as destination:
            self.publish(destination)

    def publish(self, destination: Destination, naming: Naming | None = None) -> None:
        destination.publish(lambda folder: self._write(folder, naming or Naming()), self.record.input_files)
        self.saved_to = os.fspath(destination.label)

    def _write(self, folder: Path, naming: Naming) -> None:
        record, shared = self.record, naming.sidecar(self)
        with ThreadPoolExecutor(self.workers) as pool:  # hashing and compression both run outside the GIL
            checksums = pool.submit(record.checksums)
            writes = [
                pool.submit(self._write_map, folder / naming.name(f"{name}.nii.gz"), name, shared)
                for name in self.layers
            ]
            if self.workers == 1:
                pool.shutdown()
            write_rows(table := folder / naming.name("regions.tsv"), naming.table(record.redact(self.table)))
            if shared:
                write_json(table.with_suffix(".json"), shared)
            for name, rows in self.tables.items():
                write_rows(folder / naming.name(f"{name}.tsv"), record.redact(rows))
            (folder / naming.name("settings.toml")).write_text(record.settings_text(), "utf-8")
            if self.page is not None:
                from tracermap.pipelines.report.page import render

                with np.errstate(all="ignore"):
                    (folder / naming.name("report.html")).write_text(render(self.page(self), record), "utf-8")
            if self.dicom_source is not None:
                from tracermap.pipelines.dicom_out import write_dicom

                write_dicom(folder / naming.name("dicom"), self)
            for write in writes:
                write.result()
            write_json(folder / naming.record, record.content(checksums.result(), files_under(folder)))

    def _write_map(self, path: Path, name: str, shared: dict[str, Any]) -> None:
        assert self.grid is not None
        layer = self.layers[name]
        nifti.write_nifti(path, self.grid, layer.voxels, layer.window)
        sidecar = {**shared, "Description": layer.quantity.title, "Units": layer.quantity.units}
        sidecar |= {"SoftwareName": "tracermap", "SoftwareVersion": __version__}
        if layer.quantity is STATUS:
            sidecar["Levels"] = {int(status): status.text for status in Status}
        write_json(path.with_name(path.name.replace(".nii.gz", ".json")), sidecar)

    def summary(self) -> str:
        """The table's first rows and main columns, for the terminal."""
        rows = self.record.redact(self.table[:_SHOWN_ROWS])
        names = [name for name in columns_of(rows) if not name.startswith("status")][:7]
        lines = [
            *self.record.results.get("headline", []),
            text_table(rows, [*names, *{"status_text"} & {*columns_of(rows)}]),
        ]
        if len(self.table) > _SHOWN_ROWS:
            lines.append(f"... and {len(self.table) - _SHOWN_ROWS} more rows")
        return "\n".join([*lines, *([f"Wrote {self.record.redact(self.saved_to)}"] if self.saved_to else [])])


def short(value: Any) -> str:
    if value is None or isinstance(value, str | int):
        return "" if value is None else str(value)
    return "n/a" if not np.isfinite(value) else f"{value:.0f}" if 1e4 <= abs(value) < 1e9 else f"{value:.4g}"


def text_table(rows: list[Row], names: list[str]) -> str:
    cells = [names, *([short(row.get(name)) for name in names] for row in rows)]
    widths = [max(len(line[column]) for line in cells) for column in range(len(names))]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in cells)


def status_columns(code: int) -> Row:
    return {"status": int(code), "status_text": Status(code).text}


def count_statuses(record: Record, what: str, counts: Array) -> None:
    """Record how many voxels or curves have each status, and warn when many were not simply fitted."""
    record.results[f"{what}_by_status"] = {Status(code).text: int(n) for code, n in enumerate(counts) if n}
    tried = counts.sum() - counts[Status.OUTSIDE_MASK]
    # The rim of any automatic mask has no signal.
    usual = np.where(np.arange(len(counts)) == Status.NO_SIGNAL, 0.5, 0.1) * tried * (what == "voxels")
    for code in np.flatnonzero(counts > usual).tolist():
        if code > Status.OUTSIDE_MASK:
            record.warn(f"{counts[code]} of {tried} {what} have status {code}: {Status(code).text}.")


def status_counts(status: Voxels) -> Array:
    counts = [np.bincount(values.astype(np.uint8).ravel(), minlength=max(Status) + 1) for *_, values in status.pieces()]
    return np.asarray(np.sum(counts, axis=0))


@contextmanager
def blaming(source: object) -> Iterator[None]:
    """The mathematics knows no files, so its refusals get theirs here."""
    try:
        yield
    except ModelError as error:
        raise InputError(source, str(error)) from None


def deliver(options: Any, compute: Callable[[Any, Engine], Result], naming: Naming | None = None) -> Result:
    """Run a job, and write its result if it has somewhere to go."""

    def computed() -> Result:
        with Engine(options) as engine:
            result = compute(options, engine)
        result.workers = engine.workers
        result.page = None if options.no_report else result.page
        return result

    if options.out is None:
        return computed()
    with Destination(options.out, options.overwrite, (naming or Naming).record) as destination:
        result = computed()
        result.publish(destination, naming)
        return result


def dicom_source(options: Any, series: Series | None) -> Series | None:
    if options.dicom_out and (series is None or series.dicom is None):
        raise InputError("--dicom-out", "the input is not DICOM, so there is no study to add to. Leave the option out.")
    return series if options.dicom_out else None


def is_saved_result(source: Any) -> bool:
    return isinstance(source, str | os.PathLike) and (Path(source) / RECORD).is_file()


def read_rows(path: Path) -> list[Row]:
    def value(name: str, cell: str) -> Any:
        return (
            cell
            if name in _TEXT_COLUMNS
            else np.nan
            if cell == "n/a"
            else int(cell)
            if name == "status"
            else float(cell)
        )

    with reading(path, "a table of tracermap's"), path.open(newline="", encoding="utf-8") as file:
        return [{name: value(name, cell) for name, cell in row.items()} for row in csv.DictReader(file, delimiter="\t")]


def load_result(source: Any) -> Result:
    folder = Path(source)
    if not is_saved_result(folder):
        raise InputError(
            folder, f"it has no {RECORD}, so it is not a finished result. Give a folder that tracermap wrote."
        )
    content = read_json(folder / RECORD)
    if content.get("software") != "tracermap" or content.get("format") != FORMAT:
        raise InputError(
            folder / RECORD, f"it is not in tracermap's format {FORMAT}. If a later release wrote it, update."
        )
    with reading(folder / RECORD, "a record of a run"):
        record = Record(
            content["command"], **{k: content[k] for k in ("settings", "results", "warnings", "methods", "citations")}
        )
        names = [Path(name).name for name in content["outputs"] if "/" not in name]
    record.add_input("result", [folder / RECORD])
    result = Result(record, read_rows(folder / "regions.tsv"))
    result.tables = {n[:-4]: read_rows(folder / n) for n in names if n.endswith(".tsv") and n != "regions.tsv"}
    for name in (name.removesuffix(".nii.gz") for name in names if name.endswith(".nii.gz")):
        result.grid, voxels = nifti.open_nifti(folder / f"{name}.nii.gz")
        sidecar = read_json(folder / f"{name}.json")
        quantity = Quantity(name, sidecar.get("Units", ""), sidecar.get("Description", name))
        result.layers[name] = Map(STATUS if name == "status" else quantity, voxels)
    return result
