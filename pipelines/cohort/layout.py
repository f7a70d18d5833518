"""Which files of a BIDS data set and its derivatives belong to which scan."""

import filecmp
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from tracermap.imaging.errors import InputError
from tracermap.imaging.sidecar import entities, number, numbers, read_sidecars

Identity = dict[str, str]
IMAGE = (".nii", ".nii.gz")
_IDENTIFYING = ("sub", "ses", "task", "acq", "trc", "rec", "run")
_SAME_TIME_S = 2.0


@dataclass(frozen=True)
class File:
    path: Path
    labels: dict[str, str]
    raw: bool

    @property
    def identity(self) -> Identity:
        return {key: self.labels[key] for key in _IDENTIFYING if key in self.labels}

    @property
    def is_anatomical(self) -> bool:
        return self.path.parent.name == "anat"

    @property
    def space(self) -> str:
        return self.labels.get("space", "T1w" if self.is_anatomical else "scanner")

    @property
    def holds_pet(self) -> bool:
        return self.is_a("pet", *IMAGE) or self.is_a("tacs", ".tsv")

    def is_a(self, suffix: str, *endings: str) -> bool:
        return self.path.name.endswith(tuple(f"_{suffix}{ending}" for ending in endings))

    def applies_to(self, identity: Identity) -> bool:
        return self.identity.items() <= identity.items()


@dataclass
class Scan:
    identity: Identity
    data: list[File] = field(default_factory=list)
    """Its images and tables of curves."""
    runs: list[File] = field(default_factory=list)
    """The raw runs, the first one first, where preprocessing has combined several."""
    problem: str = ""


def files_by_subject(roots: list[Path]) -> list[list[File]]:
    """`roots` are the raw data set and then its derivatives."""
    subjects: dict[str, list[File]] = {}
    for root in roots:
        if not root.is_dir():
            raise InputError(root, "there is no such folder. Check the path.")
        for path in sorted([*root.glob("sub-*/*/sub-*"), *root.glob("sub-*/ses-*/*/sub-*")]):
            if "sub" in (labels := entities(path)):
                subjects.setdefault(labels["sub"], []).append(File(path.absolute(), labels, root is roots[0]))
    return list(subjects.values())


def scans_of(files: list[File]) -> list[Scan]:
    """One subject's scans. PETPrep's --combine-runs makes one of several runs, and leaves `run` out of its name."""
    raw, scans = _raw_scans(files), list[Scan]()

    def scan_of(identity: Identity) -> Scan:
        if identity not in [scan.identity for scan in scans]:
            scans.append(Scan(identity))
        return next(scan for scan in scans if scan.identity == identity)

    for file in (file for file in files if file.holds_pet):
        fitting = [each for each in raw if each.identity == file.identity]
        fitting = fitting or [each for each in raw if file.applies_to(each.identity)]
        scan = scan_of(fitting[0].identity if len(fitting) == 1 else file.identity)
        scan.data.append(file)
        if len(fitting) > 1 and all(each.identity.keys() - file.identity.keys() == {"run"} for each in fitting):
            scan.runs = sorted(fitting, key=lambda each: each.identity["run"].zfill(12))
        elif len(fitting) > 1:
            names = ", ".join(each.path.name for each in fitting)
            scan.problem = f"{file.path.name} could be made from any of {names}. Name it after the one that it is."
    combined = [run.identity for scan in scans for run in scan.runs]
    for each in raw:
        scan_of(each.identity)
    return [scan for scan in scans if scan.identity not in combined or not all(file.raw for file in scan.data)]


def _raw_scans(files: list[File]) -> list[File]:
    """A sidecar counts too, unless others inherit from it: shared data sets often keep only the curves."""
    own = [file for file in files if file.raw and file.path.parent.name == "pet" and file.is_a("pet", *IMAGE, ".json")]
    others = [file.identity for file in [*own, *(file for file in files if file.holds_pet)]]
    kept = [f for f in own if f.holds_pet or not any(f.identity.items() < other.items() for other in others)]
    return list({tuple(file.identity.items()): file for file in kept}.values())


def raw_sidecars(scan: Scan, files: list[File]) -> list[Path]:
    """Those of the raw scan. Combined runs are on the first one's clock, and decay-corrected as that one is."""
    raw = [file for file in files if file.raw and file.is_a("pet", *IMAGE, ".json") and file.applies_to(scan.identity)]
    first = scan.runs[0] if scan.runs else max(raw, key=lambda file: len(file.identity), default=None)
    return read_sidecars(first.path)[1] if first else []


def blood_of(scan: Scan, files: list[File]) -> list[Path]:
    """A copy under a later run's name counts once."""
    found: list[Path] = []
    for run in list[File | None](scan.runs) or [None]:
        for file in files:
            is_own = file.raw and file.is_a("blood", ".tsv") and file.applies_to(run.identity if run else scan.identity)
            if not is_own or (run and any(filecmp.cmp(file.path, path, shallow=False) for path in found)):
                continue
            if run and abs((_injection(run) or 0) - (_injection(scan.runs[0]) or 0)) > _SAME_TIME_S:
                raise InputError(
                    file.path,
                    "it counts from a later run's TimeZero, and the combined runs count from the first one's. "
                    "Put all samples on that clock, in files without run- in their names.",
                )
            found.append(file.path)
    return found


def check_combined(scan: Scan, source: File) -> None:
    """Early releases of PETPrep put the runs end to end, whatever time had passed between them."""
    stated = numbers(read_sidecars(source.path)[0], "FrameTimesStart", source.path)
    starts = [numbers(read_sidecars(run.path)[0], "FrameTimesStart", run.path) for run in scan.runs]
    known = [(each, when) for each, when in zip(starts, map(_injection, scan.runs), strict=True) if when is not None]
    if stated is None or len(known) < len(starts) or any(each is None for each in starts):
        return
    true = np.concatenate([np.asarray(each) - when + known[0][1] for each, when in known])
    if true.shape != stated.shape or np.abs(true - stated).max() > _SAME_TIME_S:
        raise InputError(
            source.path,
            f"its frame times are not those of its {len(starts)} raw runs, counted from one injection. "
            "Check their InjectionStart, and combine them again with a current PETPrep.",
        )


def _injection(run: File) -> float | None:
    return number(read_sidecars(run.path)[0], "InjectionStart", run.path)


def masks_for(scan: Scan, files: list[File]) -> list[File]:
    """Those of the anatomy carry the T1w's entities, such as its acq or run, which say nothing of the PET."""
    masks = [file for file in files if file.is_a("mask", *IMAGE) or file.is_a("dseg", *IMAGE)]

    def agrees(file: File, *keys: str) -> bool:
        return all(file.identity[key] == scan.identity.get(key) for key in keys if key in file.identity)

    anatomical = [file for file in masks if file.is_anatomical and not file.raw and agrees(file, "trc")]
    # The T1w may be from a session of its own. If the PET's session has one too, that is what it was registered to.
    if any(agrees(file, "ses") and "ses" in file.identity for file in anatomical):
        anatomical = [file for file in anatomical if agrees(file, "ses")]
    with_pet = {file.identity.get("ses") for file in files if file.holds_pet and not file.raw}
    if len({file.identity.get("ses") for file in anatomical} - {None}) > 1:
        anatomical = [file for file in anatomical if agrees(file, "ses") or file.identity["ses"] not in with_pet]
    return [file for file in masks if file.applies_to(scan.identity) or file in anatomical]
