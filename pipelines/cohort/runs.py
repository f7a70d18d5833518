"""One member of a cohort: what to run, where its files go, and what they are called."""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from tracermap.imaging.masks import split_choice
from tracermap.imaging.sidecar import inherited, read_json, stem
from tracermap.imaging.tables.write import Row, write_rows
from tracermap.pipelines.options.index import is_key
from tracermap.pipelines.options.job import Job
from tracermap.pipelines.options.settings import as_list
from tracermap.pipelines.results.concealing import Concealer, is_path, stand_ins_for
from tracermap.pipelines.results.naming import Naming
from tracermap.pipelines.results.record import Record, digest, write_json
from tracermap.version import __version__

_MEASURES = {
    "dv": "VT",
    "dvr": "DVR",
    "bpnd": "BPND",
    "k1": "K1",
    "ki": "Ki",
    "vb": "vB",
    "r1": "R1",
    "suvr": "SUVR",
    "dv_fp": "VTfP",
    "mrglu": "MRglu",
}
_MEASURES |= {f"{name}_pvc": f"{label}_pvc" for name, label in _MEASURES.items()}
_ENDINGS = {"regions.tsv": "kinpar.tsv", "input.tsv": "bloodproc.tsv", "status.nii.gz": "desc-status_dseg.nii.gz"}
_BLOOD_COLUMNS = {
    "time": "From the scan's TimeZero to when this blood reached the tissue",
    "whole_blood_radioactivity": "Interpolated, and decay-corrected to injection",
    "plasma_radioactivity": "Interpolated, and decay-corrected to injection",
    "metabolite_parent_fraction": "Fitted share of the plasma's activity that is the parent tracer",
    "AIF": "The parent tracer in plasma, decay-corrected to injection",
}


@dataclass(frozen=True)
class Run:
    name: str
    folder: Path
    """Within the derivatives."""
    job: Job[Any]
    options: Mapping[str, Any] = field(default_factory=dict)
    """As a user would write them."""
    naming: Naming = field(default_factory=Naming)
    problem: str | None = None
    """Why it cannot be run, where that shows before any file is read."""
    then: "Run | None" = None
    """What follows on its result."""

    def labelled(self) -> "Run":
        """Its report is titled with its name, after any label that the user gave."""
        label = ", ".join(map(str, filter(None, [self.options.get("label"), self.name])))
        return replace(self, options={**self.options, "label": label})

    def fingerprint(self, options: Mapping[str, Any]) -> str:
        """Changes with the release, any option, or the content of any input or of its sidecars, but with no path."""

        def content(value: Any) -> Any:
            if not is_path(value):
                return value
            path, choice = split_choice(value)
            return [digest(_files_of(Path(path))), choice]

        described = {name: [content(item) for item in as_list(value)] for name, value in options.items()}
        return hashlib.sha256(json.dumps([__version__, described], sort_keys=True).encode()).hexdigest()

    def files_used(self, record: Path) -> list[Path]:
        """Those that the finished run of this `record` read, as far as the cohort shows them without the index."""
        if not isinstance(self.naming, BidsNaming):
            return [Path(source) for source in self.options.get("source", [])]
        sidecar = record.with_name(record.name.replace("_run.json", "_kinpar.json"))
        names = read_json(sidecar).get("Sources", []) if sidecar.is_file() else []
        return [file for path in stand_ins_for(self.options) for file in _files_of(Path(path)) if file.name in names]

    def without_paths(self, text: str, folders: Sequence[Path]) -> str:
        """A cohort's messages end up in logs. A path within one of its `folders` is kept from the participant on."""
        for folder in folders:
            text = re.sub(rf"{re.escape(str(folder))}[/\\](?=(dose[/\\])?sub-)", "", text)
        cohort = {str(folder): "[a file of the cohort]" for folder in folders}
        return str(Concealer(cohort | stand_ins_for(self.options))(text))


def _files_of(path: Path) -> set[Path]:
    """A folder's files, or a file with those beside and above it that may be read with it."""
    endings = {"pet.json", "dseg.tsv", f"{stem(path).rpartition('_')[2]}.json"}
    files = [*path.rglob("*")] if path.is_dir() else [path, *(f for e in endings for f in inherited(path, e))]
    files += [
        path.with_name(stem(path) + ending) for ending in (".json", ".tsv", ".sif", ".hdr", ".img", ".mat", ".ctab")
    ]
    return {file for file in files if file.is_file()}


class BidsNaming(Naming):
    """Names and columns after BEP023, the draft for PET derivatives."""

    def __init__(self, source: str, model: str, segmentation: str | None, reference: Any, injection: float) -> None:
        """`reference` is as the user gave it, and `injection` is in seconds from the scan's TimeZero."""
        self.reference, self.injection, self.subject = reference, injection, source.partition("_")[0]
        self.model, self.prefix = model, f"{source}_model-{model}"
        self.table_prefix = f"{source}_seg-{segmentation}_model-{model}" if segmentation else self.prefix
        self.record = f"{self.table_prefix}_run.json"

    def name(self, default: str) -> str:
        if default in _ENDINGS or not default.endswith(".nii.gz"):
            return f"{self.prefix if default.endswith('.gz') else self.table_prefix}_{_ENDINGS.get(default, default)}"
        quantity, is_sd, _ = default.removesuffix(".nii.gz").partition("_sd")
        label = _MEASURES.get(quantity, quantity).replace("_", "")  # an underscore would start another entity
        return f"{self.prefix}_meas-{label}{'_desc-sd' * bool(is_sd)}_mimap.nii.gz"

    def table(self, rows: list[Row]) -> list[Row]:
        return [dict(_column(name, row) for name in row) for row in rows]

    def write_table(self, folder: Path, name: str, rows: list[Row]) -> None:
        if name != "input":
            return super().write_table(folder, name, rows)
        path, (rows, sidecar) = folder / self.name("input.tsv"), _processed_blood(rows, self.injection)
        write_rows(path, rows)
        return write_json(path.with_suffix(".json"), sidecar)

    def sidecar(self, record: Record, inputs: Sequence[tuple[str, list[Path]]]) -> dict[str, Any]:
        """Only files that BIDS names after the participant are named. `run.json` has the checksums of all."""
        names = [file.name for _, files in inputs for file in files]
        reference = str(record.options.get("reference", ""))
        sidecar = {
            "Description": " ".join(record.methods),
            "Sources": [name for name in names if name.startswith(f"{self.subject}_") or name == "pet.json"],
            "ModelName": self.model,
            "BloodType": "arterial" if any(role == "blood" for role, _ in inputs) else None,
            "ReferenceRegion": self._region(reference, record) if is_key(reference) else reference,
            "AdditionalModelDetails": {k: v["value"] for k, v in record.settings.items() if v["origin"] == "estimated"},
            "SoftwareName": "tracermap",
            "SoftwareVersion": __version__,
        }
        return {key: value for key, value in sidecar.items() if value}

    def _region(self, key: str, record: Record) -> str:
        """The name by which a reference's file was found, or the regions that were chosen from it."""
        name = key.split(":", 2)[2:] or [str(self.reference)] * (not is_path(self.reference))
        return record.without_patients(name[0]) if name else "given as a file"


def _processed_blood(rows: list[Row], injection: float) -> tuple[list[Row], dict[str, Any]]:
    """BEP023's `_bloodproc`: bare column names, their units in the sidecar, and times from TimeZero."""
    columns, units = {}, {}
    for heading in rows[0]:
        name, _, unit = heading.removesuffix("]").partition(" [")
        columns[name], units[name] = np.array([row[heading] for row in rows], float), unit or "unitless"
    columns["time"] = columns["time"] + injection
    if (parent := columns.get("metabolite_parent_fraction")) is not None and parent.min() > 0:
        columns["plasma_radioactivity"], units["plasma_radioactivity"] = columns["AIF"] / parent, units["AIF"]
    names = [name for name in _BLOOD_COLUMNS if name in columns]
    sidecar: dict[str, Any] = {name: {"Description": _BLOOD_COLUMNS[name], "Units": units[name]} for name in names}
    sidecar |= {"ImageDecayCorrected": True, "ImageDecayCorrectionTime": injection}
    table = np.column_stack([columns[name] for name in names]).tolist()
    return [dict(zip(names, row, strict=True)) for row in table], sidecar


def _column(name: str, row: Row) -> tuple[str, Any]:
    """A standard error is given in percent."""
    base, is_sd, _ = name.partition("_sd")
    if is_sd:
        return f"{_MEASURES.get(base, base)}-se", 100 * row[name] / abs(row[base]) if row[base] else None
    base, rest, _ = name.partition("_voxel_mean")
    return _MEASURES.get(base, base) + rest, row[name]
