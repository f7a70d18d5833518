"""The log of a run: what it used and noticed, as `run.json` and the settings file that repeats it.

Steps write to it as they go. No number is ever taken from it: what a later job needs is in the typed result.
In memory it has the inputs' paths. What is written is its `shareable` copy, which has keys in their place.
"""

import hashlib
import json
import platform
import re
import sys
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np

from tracermap.imaging.errors import InputError
from tracermap.imaging.masks import split_choice
from tracermap.imaging.series import Patient
from tracermap.imaging.timeline import Timeline
from tracermap.pipelines.options.declaration import flag
from tracermap.pipelines.options.index import is_key, key_for
from tracermap.pipelines.options.job import Request
from tracermap.pipelines.options.settings import settings_text
from tracermap.pipelines.results.concealing import Concealer, is_path, stand_ins_for
from tracermap.pipelines.results.patients import PatientMark, are_of_different_patients, marks_of
from tracermap.pipelines.results.publish import output_checksums
from tracermap.version import __version__

FORMAT = 2
"""Format 1 has each input's `path` in place of its `key`."""
_ALWAYS_SHOWN = ("label", "method", "kind")
_UID = re.compile(r"\b[012](\.\d+){4,}")
_LIBRARIES = ("numpy", "scipy", "numba", "nibabel", "pydicom", "SimpleITK", "sklearn", "dask")


@dataclass
class Record:
    command: str
    options: dict[str, Any] = field(default_factory=dict)
    settings: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Each with its `value`, and its `origin`: given, read, estimated or default."""
    inputs: list[tuple[str, list[Path]]] = field(default_factory=list)
    results: dict[str, Any] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    methods: list[str] = field(default_factory=list)
    citations: list[str] = field(default_factory=list)
    earlier_inputs: list[dict[str, Any]] = field(default_factory=list)
    """For a result that was loaded, its inputs as they were recorded."""
    patients: set[Patient] = field(default_factory=set)
    earlier_marks: set[PatientMark] = field(default_factory=set)
    """What tells the patients of a result that was loaded, or that this run builds on."""
    renamed: dict[str, str] = field(default_factory=dict)
    """The names of regions that showed the patient, and what stands for each."""
    states: dict[Path, tuple[int, int] | None] = field(default_factory=dict)
    """Each input's size and time when it was read."""
    started: datetime = field(default_factory=lambda: datetime.now(UTC).replace(microsecond=0))
    """When the run began. A result that is loaded and saved again keeps it."""

    @classmethod
    def of(cls, request: Request[Any]) -> "Record":
        settings = {
            name: {"value": value, "origin": "given" if name in request.given else "default"}
            for name, value in {**request.repeatable, **request.control}.items()
        }
        return cls(request.job, dict(request.repeatable), settings)

    @property
    def label(self) -> str | None:
        """The user's pseudonym for the study."""
        return str(self.settings["label"]["value"]) if "label" in self.settings else None

    def set(self, name: str, value: Any, origin: str, **details: Any) -> None:
        self.settings[name] = {"value": value, "origin": origin, **{k: v for k, v in details.items() if v is not None}}

    def forget(self, name: str) -> None:
        """Take out an option that played no part."""
        self.options.pop(name, None)
        self.settings.pop(name, None)

    def ignore(self, name: str, reason: str) -> None:
        """Take out an option that was given in vain, and say so."""
        self.forget(name)
        self.warn(f"{reason}, so {flag(name)} was not used.")

    def note(self, **results: Any) -> None:
        self.results |= results

    def continue_from(self, earlier: "Record") -> None:
        """Carry on the account of the run whose result this one uses."""
        self.patients |= earlier.patients
        self.renamed |= earlier.renamed
        self.methods, self.citations = [*earlier.methods], [*earlier.citations]
        self.warn(*earlier.warnings)
        if earlier.label and not self.label:
            self.set("label", earlier.label, "read")

    def require_same_patient(self, earlier: "Record", source: object) -> None:
        """Refuse a result that is known to be of another patient than all that this run has read so far."""
        theirs = earlier.earlier_marks | marks_of(earlier.patients)
        if are_of_different_patients(self.earlier_marks | marks_of(self.patients), theirs):
            raise InputError(
                source,
                "its scans name another patient than the other inputs do. Give one patient's cycles or, if they were "
                "only anonymised apart, remove patient_marks from its run.json.",
            )
        self.earlier_marks |= theirs

    def add_input(self, role: str, files: Sequence[Path]) -> None:
        """The many files of a DICOM series count as one input."""
        groups = [[file] for file in files] if len(files) <= 6 else [list(files)]
        self.inputs += [(role, group) for group in groups if all(group != known for _, known in self.inputs)]
        self.states |= {file: _state(file) for file in files if file not in self.states}

    def add_facts(self, timeline: Timeline, prefix: str = "", **more: Any) -> None:
        """What was read from a file or given in its place, with both where they differ."""
        facts, start = timeline.facts, timeline.start
        starts = None if start is None or timeline.injection is None else start.min(axis=1) - timeline.injection
        values = {
            "frame times": None if starts is None else starts.round(3).tolist(),
            "frame durations": None if timeline.duration is None else timeline.duration.max(axis=1).tolist(),
            "injection time": timeline.injection_text,
            "decay reference": timeline.decay_text,
            "nuclide": timeline.nuclide or timeline.half_life,
            **{name.replace("_", " "): value for name, value in more.items()},
        }
        for fact, value in values.items():
            where = facts.origins.get(fact, "")
            origin = "given" if "--" in where else "default" if where.startswith("convention") else "read"
            if value is not None:
                name = prefix + fact.replace(" ", "_")
                self.set(name, value, origin, source=where, file_said=facts.overridden.get(fact))
        self.warn(*facts.warnings)

    def warn(self, *warnings: str) -> None:
        self.warnings += [warning for warning in warnings if warning not in self.warnings]

    def step(self, sentence: str, citation: str | None = None) -> None:
        if citation and citation not in self.citations:
            self.citations.append(citation)
        sentence = f"{sentence[:-1]} [{self.citations.index(citation) + 1}]." if citation else sentence
        if sentence not in self.methods:
            self.methods.append(sentence)

    @property
    def input_files(self) -> list[Path]:
        return [file for _, files in self.inputs for file in files]

    def without_patients(self, text: str) -> str:
        """For free text from a header."""
        for patient in self.patients:
            text = patient.redact(text)
        return text

    @property
    def redact(self) -> Concealer:
        """A function that takes the paths out of any value."""
        inputs = [(each["role"], each["path"]) for each in self._listed_inputs() if "path" in each]
        given = stand_ins_for({name: each.get("value") for name, each in self.settings.items()})
        return Concealer({path: f"[a file of the {role}]" for role, path in inputs} | given, self.renamed)

    def shareable(self) -> "Record":
        """A copy for the outputs. It enters each path in the user's index, and holds only the key."""
        settings = {
            name: each | {"value": self._keyed(name, each.get("value"))} for name, each in self.settings.items()
        }
        options = {name: self._keyed(name, value) for name, value in self.options.items()}
        copy = replace(self, options=options, settings=settings, inputs=[], earlier_inputs=[], states={}, renamed={})
        shareable: Record = self.redact(copy)
        return shareable

    def _keyed(self, name: str, value: Any) -> Any:
        if isinstance(value, list):
            return [self._keyed(name, item) for item in value]
        if not isinstance(value, str) or name in _ALWAYS_SHOWN or is_key(value):
            return value
        if is_path(value):
            path, choice = split_choice(value)
            is_telling = choice is None or self._shows_patient(choice)
            return key_for(value) if is_telling else f"{key_for(str(path))}:{choice}"
        # A UID leads back to the patient, and so may the name of a region or a sheet that the user chose.
        is_telling = name in self.options and (bool(_UID.search(value)) or self._shows_patient(value))
        return key_for(value) if is_telling else value

    def _shows_patient(self, typed: str) -> bool:
        return self.without_patients(typed) != typed or any(name.lower() in typed.lower() for name in self.renamed)

    def _listed_inputs(self) -> list[dict[str, Any]]:
        return self.earlier_inputs + [
            {
                "role": role,
                "path": str((files[0] if len(files) == 1 else files[0].parent).absolute()),
                "files": len(files),
            }
            for role, files in self.inputs
        ]

    def checksums(self) -> list[dict[str, Any]]:
        """An input that has gone or changed since it was read has no checksum. Its result can still be saved."""
        entries = [dict(each) for each in self._listed_inputs()]
        for entry, (_, files) in zip(entries[len(self.earlier_inputs) :], self.inputs, strict=True):
            is_as_read = all((state := _state(file)) and state == self.states.get(file) for file in files)
            entry["sha256"] = digest(files) if is_as_read else None
        for entry in entries:
            if "path" in entry:
                entry["key"] = key_for(str(entry.pop("path")))
        return entries

    def write(self, path: Path, checksums: Sequence[dict[str, Any]] = ()) -> None:
        """It comes last, since it lists the other files of its folder."""
        record, outputs = self.shareable(), output_checksums(path.parent)
        loaded = {name: getattr(sys.modules[name], "__version__", "") for name in _LIBRARIES if name in sys.modules}
        content = {
            "software": "tracermap",
            "format": FORMAT,
            "command": record.command,
            "label": record.label,
            "started": record.started.isoformat(),
            "finished": datetime.now(UTC).isoformat(timespec="seconds"),
            "versions": {"tracermap": __version__, "python": platform.python_version(), **loaded},
            "inputs": checksums,
            "patient_marks": [asdict(mark) for mark in sorted(record.earlier_marks | marks_of(record.patients))],
            "settings": record.settings,
            "results": record.results,
            "warnings": record.warnings,
            "methods": record.methods,
            "citations": record.citations,
            "outputs": list(outputs),
            "output_crc32": outputs,
        }
        write_json(path, content)

    def settings_text(self) -> str:
        return settings_text(self.command, self.shareable().options)


def _state(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns


def digest(files: Iterable[Path]) -> str:
    """One file's SHA-256 or, for several, that of their sorted digests."""
    digests = []
    for path in files:
        with path.open("rb", buffering=0) as file:
            digests.append(hashlib.file_digest(file, "sha256").hexdigest())
    return digests[0] if len(digests) == 1 else hashlib.sha256("".join(sorted(digests)).encode()).hexdigest()


def write_json(path: Path, content: Any) -> None:
    def plain(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: plain(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [plain(item) for item in value]
        if isinstance(value, np.ndarray | np.generic):
            return plain(value.tolist())
        return None if isinstance(value, float) and not np.isfinite(value) else value

    path.write_text(json.dumps(plain(content), indent=2) + "\n", "utf-8")
