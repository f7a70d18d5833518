"""What the results of all jobs have in common, and how they are written."""

import os
import warnings
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, ClassVar, Self

import numpy as np

from tracermap.imaging.formats import nifti
from tracermap.imaging.series import Series
from tracermap.imaging.tables.account import account_lines
from tracermap.imaging.tables.write import Row, columns_of, write_rows
from tracermap.imaging.voxels import staged
from tracermap.kinetics.core.status import Status
from tracermap.pipelines.results import details
from tracermap.pipelines.results.maps import STATUS, Map
from tracermap.pipelines.results.naming import Naming
from tracermap.pipelines.results.publish import Destination
from tracermap.pipelines.results.record import Record, write_json
from tracermap.pipelines.results.statuses import StatusCounts
from tracermap.pipelines.results.text import text_table
from tracermap.version import __version__

_SHOWN_ROWS = 20


@dataclass(frozen=True)
class Delivery:
    """What is written beside a result's own files, and with how many threads."""

    report: Callable[[Any], str] | None = None
    """From the result to its page. It is handed in, so that results need not know the code that draws them."""
    dicom_source: Series | None = None
    workers: int = 1
    for_pacs: Callable[[Any, Path], None] | None = None
    """Given the result and its folder of DICOM maps, it adds what a PACS needs beside them."""


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Result:
    """The fields that a subclass adds are saved in `result.json`."""

    command: ClassVar[str]

    record: Record
    table: list[Row]
    tables: Mapping[str, list[Row]] = field(default_factory=dict)
    layers: Mapping[str, Map] = field(default_factory=dict)
    delivery: Delivery = Delivery()
    saved_to: str | None = None
    status_counts: StatusCounts = field(default_factory=dict)

    @classmethod
    def detail_types(cls) -> dict[str, Any]:
        """The type of each field of `result.json`.

        Returns
        -------
        dict of str to type
            The fields that the maps, the tables and the record do not hold.
        """
        elsewhere = {each.name for each in fields(Result)} - {"status_counts"}
        return {each.name: each.type for each in fields(cls) if each.name not in elsewhere}

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {len(self.table)} rows; maps: {', '.join(self.layers) or 'none'}>"

    def _repr_html_(self) -> str:
        """For a notebook. The drawing code is found by name, since it builds on this module."""
        return str(resolve_name("tracermap.pipelines.report.render:render_for_notebook")(self))

    @cached_property
    def maps(self) -> dict[str, Any]:
        """Each map as a nibabel image, by name."""
        import nibabel

        images = {}
        for name, layer in self.layers.items():
            header = nifti.make_header(layer.grid, 1, layer.window)
            voxels = layer.voxels if layer.voxels.seekable else staged(layer.voxels, in_memory=True)
            images[name] = nibabel.Nifti1Image(voxels.read_frame(0).T, header.get_best_affine(), header)
        return images

    @property
    def warnings(self) -> list[str]:
        """What needs attention, as sentences."""
        return list(self.record.redact(self.record.warnings))

    @property
    def headline(self) -> list[str]:
        """What a reader should know before the table."""
        return []

    def summary(self) -> str:
        """Describe the result for a terminal.

        Returns
        -------
        str
            The table's first rows and main columns.
        """
        redact = self.record.redact
        rows = redact(self.table[:_SHOWN_ROWS])
        columns = columns_of(rows)
        names = [name for name in columns if not name.startswith("status")][:7]
        accounts = redact(self.record.results.get("tables", []))
        lines = [line for account in accounts for line in account_lines(account)]
        lines += redact([*self.record.results.get("chosen", []), *self.headline])
        lines.append(text_table(rows, [*names, *{"status_text"} & {*columns}]))
        if len(self.table) > _SHOWN_ROWS:
            lines.append(f"... and {len(self.table) - _SHOWN_ROWS} more rows")
        if self.saved_to:
            lines.append("Wrote the output folder.")
        return "\n".join(lines + self.record.results.get("sent", []))

    def save(self, out: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write the folder that the command would.

        Parameters
        ----------
        out : path-like
            The folder. It appears whole or not at all.
        overwrite : bool
            Whether to replace an earlier result there.
        """
        with Destination(out, overwrite) as destination:
            publish(self, destination, Naming())
        for warning in destination.warnings:
            warnings.warn(warning, stacklevel=2)

    def _shareable(self) -> Self:
        """The copy that every file is made from, so that no writer and no report can show a path."""
        own = {name: getattr(self, name) for name in ("table", "tables", *self.detail_types())}
        return replace(self, record=self.record.shareable(), saved_to=None, **self.record.redact(own))

    def _write(self, folder: Path, naming: Naming) -> None:
        result, delivery = self._shareable(), self.delivery
        record, shared = result.record, naming.sidecar(result.record, self.record.inputs)
        with ThreadPoolExecutor(delivery.workers) as pool:  # hashing and compression both run outside the GIL
            checksums = pool.submit(self.record.checksums)
            writes = [
                pool.submit(_write_map, folder / naming.name(f"{name}.nii.gz"), layer, shared)
                for name, layer in self.layers.items()
            ]
            if delivery.workers == 1:
                pool.shutdown()
            write_rows(table := folder / naming.name("regions.tsv"), naming.table(result.table))
            if shared:
                write_json(table.with_suffix(".json"), shared)
            for name, rows in result.tables.items():
                naming.write_table(folder, name, rows)
            (folder / naming.name("settings.toml")).write_text(record.settings_text(), "utf-8")
            with np.errstate(all="ignore"):
                values = {name: getattr(result, name) for name in self.detail_types()}
                details.write_details(folder / naming.name(details.NAME), values)
                if delivery.report is not None:
                    (folder / naming.name("report.html")).write_text(delivery.report(result), "utf-8")
            if delivery.dicom_source is not None:
                from tracermap.pipelines.results.dicom import write_dicom

                write_dicom(folder / naming.name("dicom"), self.layers, delivery.dicom_source)
                if delivery.for_pacs is not None:
                    delivery.for_pacs(result, folder / naming.name("dicom"))
            for write in writes:
                write.result()
            record.write(folder / naming.record, checksums.result())


def publish(result: Result, destination: Destination, naming: Naming) -> None:
    destination.publish(lambda folder: result._write(folder, naming), result.record.input_files)


def _write_map(path: Path, layer: Map, shared: dict[str, Any]) -> None:
    nifti.write_nifti(path, layer.grid, layer.voxels, layer.window)
    sidecar = {**shared, "Description": layer.quantity.title, "Units": layer.quantity.units}
    sidecar |= {"SoftwareName": "tracermap", "SoftwareVersion": __version__}
    if layer.quantity == STATUS:
        sidecar["Levels"] = {int(status): status.text for status in Status}
    write_json(path.with_name(path.name.replace(".nii.gz", ".json")), sidecar)
