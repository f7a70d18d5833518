"""The PET runs of a BIDS data set, each with its blood and with what preprocessing has made of it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tracermap.imaging.errors import InputError
from tracermap.imaging.sidecar import entities, read_sidecars
from tracermap.pipelines.cohort.runs import BidsNaming, Run
from tracermap.pipelines.options.declaration import declared
from tracermap.pipelines.pet.options import PET, BloodOptions

_IDENTIFYING = ("sub", "ses", "task", "acq", "trc", "rec", "run")
_IMAGE = (".nii", ".nii.gz")


@dataclass(frozen=True)
class _File:
    path: Path
    labels: dict[str, str]
    raw: bool

    @property
    def identity(self) -> dict[str, str]:
        return {key: self.labels[key] for key in _IDENTIFYING if key in self.labels}

    @property
    def space(self) -> str:
        return self.labels.get("space", "T1w" if self.path.parent.name == "anat" else "scanner")

    def is_a(self, suffix: str, *endings: str) -> bool:
        return self.path.name.endswith(tuple(f"_{suffix}{ending}" for ending in endings))


def find_runs(roots: list[Path], seg: str | None, model: str, shared: Mapping[str, Any]) -> list[Run]:
    """`roots` are the raw data set and then its derivatives, and `model` is the method's name in BIDS."""
    for root in roots:
        if not root.is_dir():
            raise InputError(root, "there is no such folder. Check the path.")
    subjects: dict[str, list[_File]] = {}
    for root in roots:
        for path in sorted([*root.glob("sub-*/*/sub-*"), *root.glob("sub-*/ses-*/*/sub-*")]):
            if "sub" in (labels := entities(path)):
                subjects.setdefault(labels["sub"], []).append(_File(path.absolute(), labels, root is roots[0]))
    runs = []
    for files in subjects.values():
        # A sidecar counts too: shared data sets often keep the curves and leave out the images.
        found = [f.identity for f in files if f.raw and f.path.parent.name == "pet" and f.is_a("pet", *_IMAGE, ".json")]
        found += [f.identity for f in files if f.is_a("pet", *_IMAGE) or f.is_a("tacs", ".tsv")]
        distinct = {
            tuple(each.items()): each for each in found if not any(each.items() < other.items() for other in found)
        }
        runs += [_run(identity, files, seg, model, shared) for identity in distinct.values()]
    if not runs:
        raise InputError(
            roots[0], "it has no sub-*/pet/*_pet files, so it is not a BIDS data set of PET. Check the path."
        )
    if any("blood" in run.options for run in runs):
        runs = [run if "blood" in run.options else _without_blood_options(run) for run in runs]
    return sorted(runs, key=lambda run: run.name)


def _without_blood_options(run: Run) -> Run:
    """They were meant for the runs that have blood, and one that has none would refuse them."""
    of_blood = declared(BloodOptions)
    return replace(run, options={name: value for name, value in run.options.items() if name not in of_blood})


def _run(identity: dict[str, str], files: list[_File], seg: str | None, model: str, shared: Mapping[str, Any]) -> Run:
    name = "_".join(f"{key}-{value}" for key, value in identity.items())
    folder = Path(*(f"{key}-{identity[key]}" for key in ("sub", "ses") if key in identity), "pet")
    own = [file for file in files if file.identity.items() <= identity.items()]
    try:
        source, regions = _source(own, seg, name)
        options = _options(source, regions, own, shared)
    except InputError as error:
        return Run(name, folder, PET, problem=str(error))
    label = f"{model}Ref" if "blood" not in options and model in ("Logan", "Patlak") else model
    space = "".join(f"_{key}-{source.labels[key]}" for key in ("space", "res") if key in source.labels)
    return Run(name, folder, PET, options, BidsNaming(name + space, label, (regions or source).labels.get("seg")))


def _options(source: _File, regions: _File | None, files: list[_File], shared: Mapping[str, Any]) -> dict[str, Any]:
    is_image, raw = source.is_a("pet", *_IMAGE), [file for file in files if file.raw]
    options: dict[str, Any] = {"source": [str(source.path)]}
    if blood := [str(file.path) for file in raw if file.is_a("blood", ".tsv")]:
        options["blood"] = blood
    scan = next((file for file in raw if file.is_a("pet", *_IMAGE, ".json")), None)
    if scan and not (source.raw and is_image):
        options["sidecar"] = [str(path) for path in read_sidecars(scan.path)[1]]
    if not is_image:
        return {**options, **shared}
    masks = [file for file in files if file.is_a("mask", *_IMAGE) and file.space == source.space]
    found = {"regions": regions, "mask": _named(masks, "brain")}
    options |= {key: str(file.path) for key, file in found.items() if file} | dict(shared)
    reference = _named(masks, str(shared.get("reference")))
    return options | ({"reference": str(reference.path)} if reference else {})


def _source(files: list[_File], seg: str | None, name: str) -> tuple[_File, _File | None]:
    """A preprocessed image, else regional curves, else the raw image; and the segmentation that lies in its space."""
    wanted = [file for file in files if seg is None or file.labels.get("seg") == seg]
    segmentations = [file for file in wanted if file.is_a("dseg", *_IMAGE)]
    segmentations = [file for file in segmentations if "seg" in file.labels] or segmentations
    curves = [file for file in wanted if file.is_a("tacs", ".tsv") and "label" not in file.labels]
    images = [file for file in files if file.is_a("pet", *_IMAGE)]
    preprocessed = [file for file in images if not file.raw]
    if curves and not preprocessed:
        return _only([file for file in curves if "pvc" not in file.labels] or curves, name), None
    if not images:
        raise InputError(
            name, "it has no image and no regional curves. Give their folder with --derivatives, and check --seg."
        )
    spaces = {file.space for file in segmentations}
    image = min(
        preprocessed or images,
        key=lambda f: (
            f.space not in spaces,
            f.labels.get("desc") != "preproc",
            "pvc" in f.labels,
            "space" in f.labels,
        ),
    )
    # A segmentation of the anatomy fits only a PET image that has been registered to it.
    fitting = [file for file in segmentations if file.space == image.space]
    if not fitting and seg is not None:
        raise InputError(
            name, f"it has no seg-{seg} in the space of {image.path.name}. Have preprocessing write both in one space."
        )
    return image, _only(fitting, name) if fitting else None


def _only(files: list[_File], name: str) -> _File:
    """The one that is most particular to the run."""
    best = [file for file in files if len(file.identity) == max(len(each.identity) for each in files)]
    if len(best) > 1:
        raise InputError(name, f"several files fit: {', '.join(file.path.name for file in best)}. Choose with --seg.")
    return best[0]


def _named(masks: list[_File], name: str) -> _File | None:
    named = [
        file for file in masks if name.lower() == file.labels.get("label", file.labels.get("desc", "brain")).lower()
    ]
    return max(named, key=lambda file: len(file.identity), default=None)
