"""Each participant's anatomy and regions in a FreeSurfer folder."""

import re
from dataclasses import dataclass
from pathlib import Path

from tracermap.imaging.errors import InputError
from tracermap.pipelines.cohort.layout import Identity

_SEGMENTATIONS = ("aparc+aseg", "gtmseg", "aseg")
_ANATOMIES = ("brain", "norm", "T1", "nu", "orig")
"""In order of preference. Without skull and neck, what is registered is rigid."""
_USUAL_PLACES = ("derivatives/freesurfer*", "sourcedata/freesurfer*")


@dataclass(frozen=True)
class Reconstruction:
    anatomy: Path
    segmentation: Path

    @property
    def label(self) -> str:
        return _as_label(self.segmentation.stem)


def subjects_folders(roots: list[Path]) -> list[Path]:
    """Those among the derivatives that the user gave or, without any, in the data set's usual places."""

    def holding(folders: list[Path]) -> list[Path]:
        return [folder for folder in folders if any(folder.glob("sub-*/mri")) or any(folder.glob("sub-*/ses-*/mri"))]

    given = [folder for root in roots[1:] for folder in (root, *sorted(root.glob("sourcedata/freesurfer*")))]
    return holding(given) or holding([path for place in _USUAL_PLACES for path in sorted(roots[0].glob(place))])


def reconstruction_of(scan: Identity, folders: list[Path], seg: str | None) -> Reconstruction | None:
    """That of the scan's session, or else of the participant, or else of their only other session."""
    subject, session = f"sub-{scan['sub']}", f"ses-{scan.get('ses')}"
    for pattern in (f"{subject}_{session}", f"{subject}/{session}", subject, f"{subject}_ses-*", f"{subject}/ses-*"):
        found = [mri for folder in folders for mri in sorted(folder.glob(f"{pattern}/mri")) if ".long." not in str(mri)]
        if len(found) > 1:
            problem = f"several FreeSurfer folders fit: {', '.join(mri.parent.name for mri in found)}"
            raise InputError(subject, f"{problem}. Keep one for the participant, or name one after this session.")
        if found:
            return _in_folder(found[0], seg)
    return None


def _in_folder(mri: Path, seg: str | None) -> Reconstruction:
    volumes = {_as_label(path.stem): path for path in sorted(mri.glob("*.mgz"))}
    wanted = _SEGMENTATIONS if seg is None else (seg.removesuffix(".mgz"), f"{seg}seg")
    chosen = []
    for names in (_ANATOMIES, wanted):
        if not (present := [volumes[label] for label in map(_as_label, names) if label in volumes]):
            raise InputError(mri, f"it has no {names[0]}.mgz. Let recon-all finish, and check --seg.")
        chosen.append(present[0].absolute())
    return Reconstruction(*chosen)


def _as_label(name: str) -> str:
    return re.sub("[^a-zA-Z0-9]", "", name)
