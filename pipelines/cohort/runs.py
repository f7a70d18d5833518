"""One member of a cohort: what to run, where its files go, and what they are called."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from tracermap.imaging.masks import split_choice
from tracermap.imaging.sidecar import inherited, stem
from tracermap.imaging.tables.write import Row, write_rows
from tracermap.pipelines.options.job import Job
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
        """Changes with the release, any option, or the content of any input or of the sidecars that go with it."""
        files: list[Path] = []
        for value in (options[name] for name, each in self.job.options.items() if each.is_path and name in options):
            for path in (Path(split_choice(each)[0]) for each in (value if isinstance(value, list) else [value])):
                endings = {"pet.json", "dseg.tsv", f"{stem(path).rpartition('_')[2]}.json"}
                files += path.rglob("*") if path.is_dir() else [path, *(f for e in endings for f in inherited(path, e))]
                files += [
                    path.with_name(stem(path) + ending) for ending in (".json", ".tsv", ".sif", ".hdr", ".img", ".mat")
                ]
        content = digest({file for file in files if file.is_file()})
        return hashlib.sha256(json.dumps([__version__, options, content], sort_keys=True).encode()).hexdigest()


class BidsNaming(Naming):
    """Names and columns after BEP023, the draft for PET derivatives."""

    def __init__(self, source: str, model: str, segmentation: str | None, reference: Any, injection: float) -> None:
        """`reference` is as the user gave it, and `injection` is in seconds from the scan's TimeZero."""
        self.reference, self.injection = reference and Path(str(reference)).name, injection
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

    def sidecar(self, record: Record) -> dict[str, Any]:
        sidecar = {
            "Description": " ".join(record.methods),
            "Sources": [file.name for file in record.input_files],
            "ModelName": self.model,
            "BloodType": "arterial" if any(role == "blood" for role, _ in record.inputs) else None,
            "ReferenceRegion": record.options.get("reference") and self.reference,
            "AdditionalModelDetails": {k: v["value"] for k, v in record.settings.items() if v["origin"] == "estimated"},
            "SoftwareName": "tracermap",
            "SoftwareVersion": __version__,
        }
        return {key: record.redact(value) for key, value in sidecar.items() if value}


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
