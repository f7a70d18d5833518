"""The PET runs of a BIDS data set, each with its blood and with what preprocessing has made of it."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from tracermap.imaging.errors import InputError
from tracermap.imaging.sidecar import blood_clock, read_sidecars
from tracermap.pipelines.cohort import layout
from tracermap.pipelines.cohort.freesurfer import Reconstruction, reconstruction_of, subjects_folders
from tracermap.pipelines.cohort.layout import IMAGE, File, Scan
from tracermap.pipelines.cohort.runs import BidsNaming, Run
from tracermap.pipelines.options.declaration import declared
from tracermap.pipelines.options.settings import as_list
from tracermap.pipelines.pet.options import PET, BloodOptions
from tracermap.pipelines.pet.outlines import is_region_name

_SINGLE_REGIONS = ("ref", "reference", "hb")
"""The `desc` of a table with one region's curve: the reference, or one of high binding."""


def find_runs(roots: list[Path], seg: str | None, model: str, shared: Mapping[str, Any]) -> list[Run]:
    """`roots` are the raw data set and then its derivatives, and `model` is the method's name in BIDS."""
    subjects = layout.files_by_subject(roots)
    if files := [blood for blood in as_list(shared.get("blood")) if not is_region_name(blood)]:
        raise InputError(files[0], "one file cannot be everyone's blood. Give --blood auto, or a region's name.")
    recons = subjects_folders(roots)
    runs = [_run(scan, own, recons, seg, model, shared) for own in subjects for scan in layout.scans_of(own)]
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


def _run(
    scan: Scan, files: list[File], recons: list[Path], seg: str | None, model: str, shared: Mapping[str, Any]
) -> Run:
    """`recons` are the FreeSurfer folders. `seg` may end in a choice of regions, as a file's name may."""
    named, _, choice = (seg or "").partition(":")
    name = "_".join(f"{key}-{value}" for key, value in scan.identity.items())
    folder = Path(*(f"{key}-{scan.identity[key]}" for key in ("sub", "ses") if key in scan.identity), "pet")
    try:
        if scan.problem:
            raise InputError(name, scan.problem)
        masks = layout.masks_for(scan, files)
        recon = _reconstruction(scan, masks, recons, named or None, shared)
        source, regions = _source(scan, [] if recon else masks, None if recon else named or None, name)
        options = _options(scan, source, regions, files, masks, shared)
        if recon:
            options = {"anat": str(recon.anatomy), "regions": str(recon.segmentation)} | options
        if choice and ("regions" not in options or "regions" in shared):
            raise InputError(name, "it has no segmentation to choose regions from. Leave the choice out of --seg.")
        options |= {"regions": f"{options['regions']}:{choice}"} if choice else {}
        sidecar = read_sidecars(source.path, base=[Path(path) for path in options.get("sidecar", [])])[0]
        injection = blood_clock(sidecar, source.path)
    except InputError as error:
        return Run(name, folder, PET, problem=str(error))
    label = f"{model}Ref" if "blood" not in options and model in ("Logan", "Patlak") else model
    space = "".join(f"_{key}-{source.labels[key]}" for key in ("space", "res") if key in source.labels)
    segmentation = recon.label if recon else (regions or source).labels.get("seg")
    naming = BidsNaming(name + space, label, segmentation, shared.get("reference"), injection)
    return Run(name, folder, PET, options, naming)


def _reconstruction(
    scan: Scan, masks: list[File], recons: list[Path], seg: str | None, shared: Mapping[str, Any]
) -> Reconstruction | None:
    """FreeSurfer's regions serve a scan that has an image, and neither regions nor curves from anywhere else."""
    if not recons or "regions" in shared:
        return None
    with suppress(InputError):  # --seg names nothing in BIDS, so it may name a file of FreeSurfer's
        source, regions = _source(scan, masks, seg, "")
        if regions or not source.is_a("pet", *IMAGE):
            return None
    if any(file.is_a("pet", *IMAGE) and file.space in ("scanner", "T1w") for file in scan.data):
        return reconstruction_of(scan.identity, recons, seg)
    return None


def _options(
    scan: Scan, source: File, regions: File | None, files: list[File], masks: list[File], shared: Mapping[str, Any]
) -> dict[str, Any]:
    is_image, wanted = source.is_a("pet", *IMAGE), str(shared.get("reference"))
    options: dict[str, Any] = {"source": [str(source.path)]}
    if scan.runs:
        layout.check_combined(scan, source)
    if blood := layout.blood_of(scan, files):
        options["blood"] = [str(path) for path in blood]
    if not (source.raw and is_image) and (sidecars := layout.raw_sidecars(scan, files)):
        options["sidecar"] = [str(path) for path in sidecars]
    if is_image:
        masks = [file for file in masks if file.is_a("mask", *IMAGE) and file.space == source.space]
        found = {"regions": regions, "mask": _named(masks, "brain", scan, source)}
        options |= {key: str(file.path) for key, file in found.items() if file}
        reference = _named(masks, wanted, scan, source)
    else:
        reference = _named([file for file in scan.data if _is_single_region(file)], wanted, scan, source)
    # A run's own samples scale the blood that is read from its scan.
    from_scan = {"blood": [*as_list(shared["blood"]), *options.get("blood", [])]} if "blood" in shared else {}
    return options | dict(shared) | from_scan | ({"reference": str(reference.path)} if reference else {})


def _is_single_region(file: File) -> bool:
    is_named = bool(file.labels.keys() & {"label", "ref"}) or file.labels.get("desc") in _SINGLE_REGIONS
    return is_named and file.is_a("tacs", ".tsv")


def _source(scan: Scan, masks: list[File], seg: str | None, name: str) -> tuple[File, File | None]:
    """A preprocessed image, else regional curves, else the raw image; and the segmentation that lies in its space."""
    wanted = [f for f in [*scan.data, *masks] if seg is None or f.labels.get("seg", f.labels.get("desc")) == seg]
    segmentations = [file for file in wanted if file.is_a("dseg", *IMAGE)]
    segmentations = [file for file in segmentations if "seg" in file.labels] or segmentations
    curves = [file for file in wanted if file.is_a("tacs", ".tsv") and not _is_single_region(file)]
    images = [file for file in scan.data if file.is_a("pet", *IMAGE)]
    preprocessed = [file for file in images if not file.raw]
    if curves and not preprocessed:
        return _only([file for file in curves if "pvc" not in file.labels] or curves, scan, name), None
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
            -len(f.identity),
        ),
    )
    # A segmentation of the anatomy fits only a PET image that has been registered to it.
    fitting = [file for file in segmentations if file.space == image.space]
    if not fitting and seg is not None:
        raise InputError(
            name, f"it has no seg-{seg} in the space of {image.path.name}. Have preprocessing write both in one space."
        )
    return image, _only(fitting, scan, name) if fitting else None


def _closeness(file: File, scan: Scan) -> tuple[bool, int]:
    """A file that is named after the scan comes first, and then the one that is most particular to it."""
    return file.applies_to(scan.identity), len(file.identity.items() & scan.identity.items())


def _only(files: list[File], scan: Scan, name: str) -> File:
    closest = max(_closeness(file, scan) for file in files)
    best = [file for file in files if _closeness(file, scan) == closest]
    if len(best) > 1:
        raise InputError(name, f"several files fit: {', '.join(file.path.name for file in best)}. Choose with --seg.")
    return best[0]


def _named(files: list[File], name: str, scan: Scan, source: File) -> File | None:
    """Of several, the one that was processed like the source."""

    def title(file: File) -> str:
        return next((file.labels[key] for key in ("label", "ref", "desc") if key in file.labels), "brain")

    def likeness(file: File) -> tuple[Any, ...]:
        return _closeness(file, scan), *(file.labels.get(key) == source.labels.get(key) for key in ("pvc", "seg"))

    return max((file for file in files if title(file).lower() == name.lower()), key=likeness, default=None)
