"""The log of a run: what it used and noticed, as `run.json` and the settings file that repeats it.

Steps write to it as they go. No number is ever taken from it: what a later job needs is in the typed result.
"""

import hashlib
import json
import platform
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np

from tracermap.imaging.series import Patient
from tracermap.imaging.timeline import Timeline
from tracermap.pipelines.options.declaration import flag
from tracermap.pipelines.options.job import Request
from tracermap.pipelines.options.settings import IN_MEMORY, settings_text
from tracermap.version import __version__

FORMAT = 1
_LIBRARIES = ("numpy", "scipy", "numba", "nibabel", "pydicom", "SimpleITK", "sklearn", "dask", "highdicom")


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
        self.methods, self.citations = [*earlier.methods], [*earlier.citations]
        self.warn(*earlier.warnings)
        if earlier.label and not self.label:
            self.set("label", earlier.label, "read")

    def add_input(self, role: str, files: Sequence[Path]) -> None:
        """The many files of a DICOM series count as one input."""
        groups = [[file] for file in files] if len(files) <= 6 else [list(files)]
        self.inputs += [(role, group) for group in groups if all(group != known for _, known in self.inputs)]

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

    def redact(self, value: Any) -> Any:
        if not self.patients - {Patient()}:
            return value
        if isinstance(value, str):
            for patient in self.patients:
                value = patient.redact(value)
            return value
        if isinstance(value, dict):
            return {self.redact(key): self.redact(item) for key, item in value.items()}
        return [self.redact(item) for item in value] if isinstance(value, list | tuple) else value

    def checksums(self) -> list[dict[str, Any]]:
        return self.earlier_inputs + [
            {
                "role": role,
                "path": str(files[0].absolute() if len(files) == 1 else files[0].parent),
                "files": len(files),
                "sha256": digest(files),
            }
            for role, files in self.inputs
        ]

    def content(self, inputs: list[dict[str, Any]], outputs: list[str]) -> dict[str, Any]:
        loaded = {name: getattr(sys.modules[name], "__version__", "") for name in _LIBRARIES if name in sys.modules}
        return {
            "software": "tracermap",
            "format": FORMAT,
            "command": self.command,
            "label": self.label,
            "started": self.started.isoformat(),
            "finished": datetime.now(UTC).isoformat(timespec="seconds"),
            "versions": {"tracermap": __version__, "python": platform.python_version(), **loaded},
            **self.redact(
                {"inputs": inputs, "settings": self.settings, "results": self.results, "warnings": self.warnings}
            ),
            "methods": self.redact(self.methods),
            "citations": self.citations,
            "outputs": outputs,
        }

    def settings_text(self) -> str:
        """An input in memory, or one whose path names the patient, is left for the command line to give again."""
        left_out = [
            name
            for name, value in self.options.items()
            if self.redact(value) != value or IN_MEMORY in np.atleast_1d(value).tolist()
        ]
        return settings_text(self.command, self.options, left_out)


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
