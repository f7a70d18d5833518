"""A result read back from its folder, wherever that has moved."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from io import BytesIO
from pathlib import Path
from typing import Any, BinaryIO

import msgspec
from isal import igzip, isal_zlib

from tracermap.imaging.errors import InputError, reading
from tracermap.imaging.formats import nifti
from tracermap.imaging.sidecar import read_json
from tracermap.imaging.tables.write import read_rows
from tracermap.imaging.voxels import GzipFile, RawFile, Voxels, staged
from tracermap.kinetics.core.contract import Quantity
from tracermap.pipelines.options.settings import read_settings
from tracermap.pipelines.results import details
from tracermap.pipelines.results.base import Delivery, Result
from tracermap.pipelines.results.dose import DoseResult
from tracermap.pipelines.results.maps import STATUS, Map
from tracermap.pipelines.results.migration import details_from_record
from tracermap.pipelines.results.patients import PatientMark
from tracermap.pipelines.results.pet import PetResult
from tracermap.pipelines.results.publish import RECORD, is_saved_result
from tracermap.pipelines.results.record import FORMAT, Record
from tracermap.pipelines.results.tia import TiaResult

TEXT_COLUMNS = ("region", "model", "status_text", "pvc_text", "release_at")
_KINDS: dict[str, type[Result]] = {kind.command: kind for kind in (PetResult, TiaResult, DoseResult)}


class _StoredRecord(msgspec.Struct):
    command: str
    inputs: list[dict[str, Any]]
    settings: dict[str, dict[str, Any]]
    results: dict[str, Any]
    warnings: list[str]
    methods: list[str]
    citations: list[str]
    outputs: list[str]
    finished: datetime
    started: datetime | None = None
    patient_marks: list[PatientMark] = []


def load_result(source: Any, report: Callable[[Any], str] | None = None, *, whole: bool = False) -> Result:
    """With `report`, saving the result again draws its report again, if it had one.

    A result that is read `whole` holds its maps, still compressed, and no longer depends on its folder.
    """
    folder = Path(source)
    stored, before = _read_record(folder), (folder / RECORD).read_bytes()
    names = [name for name in stored.outputs if Path(name).name == name]
    has_settings = (folder / "settings.toml").is_file()
    record = Record(
        stored.command,
        read_settings(folder / "settings.toml", stored.command) if has_settings else {},
        stored.settings,
        results=stored.results,
        warnings=stored.warnings,
        methods=stored.methods,
        citations=stored.citations,
        earlier_inputs=stored.inputs,
        earlier_marks={*stored.patient_marks},
        started=stored.started or stored.finished,
    )
    tables = {
        name.removesuffix(".tsv"): read_rows(folder / name, TEXT_COLUMNS) for name in names if name.endswith(".tsv")
    }
    table = tables.pop("regions", None) or read_rows(folder / "regions.tsv", TEXT_COLUMNS)
    maps = [name.removesuffix(".nii.gz") for name in names if name.endswith(".nii.gz")]
    layers, kind = {name: _read_map(folder, name, whole) for name in maps}, _KINDS[stored.command]
    if details.NAME in names:
        own = details.read_details(folder / details.NAME, kind.detail_types())
        delivery = Delivery(report if "report.html" in names else None)
    else:
        own, delivery = details_from_record(record, table, layers, folder / RECORD), Delivery()
    if (folder / RECORD).read_bytes() != before:
        raise InputError(folder, "another run replaced it while it was being read. Try again.")
    return kind(record=record, table=table, tables=tables, layers=layers, delivery=delivery, **own)


def _read_record(folder: Path) -> _StoredRecord:
    if not is_saved_result(folder):
        raise InputError(
            folder, f"it has no {RECORD}, so it is not a finished result. Give a folder that tracermap wrote."
        )
    content = read_json(folder / RECORD)
    if content.get("software") != "tracermap" or content.get("format") not in (1, FORMAT):
        raise InputError(
            folder / RECORD, f"it is not in tracermap's format 1 or {FORMAT}. If a later release wrote it, update."
        )
    with reading(folder / RECORD, "a record of a run", msgspec.ValidationError):
        stored = msgspec.convert(content, _StoredRecord)
    if stored.command not in _KINDS:
        raise InputError(folder, f"it is not a result of {', '.join(_KINDS)}. Give the folder of one.")
    return stored


def _read_map(folder: Path, name: str, whole: bool) -> Map:
    sidecar = read_json(folder / f"{name}.json")
    quantity = Quantity(name, str(sidecar.get("Units", "")), str(sidecar.get("Description", name)))
    grid, voxels = nifti.open_nifti(folder / f"{name}.nii.gz")
    return Map(STATUS if name == STATUS.name else quantity, grid, _held(voxels) if whole else voxels)


class _HeldGzip(GzipFile):
    """A file's bytes as they were when it was loaded."""

    def __init__(self, raw: RawFile) -> None:
        super().__init__(raw)
        self._content = raw.path.read_bytes()

    @contextmanager
    def _opened(self) -> Iterator[BinaryIO]:
        with reading(self.raw.path, "gzip", EOFError, isal_zlib.error), igzip.open(BytesIO(self._content)) as file:
            yield file


def _held(voxels: Voxels) -> Voxels:
    return _HeldGzip(voxels.raw) if isinstance(voxels, GzipFile) else staged(voxels, in_memory=True)
