"""The options of `bids`. It also takes those of `pet`, `tia` and `dose`, and passes them on to every run."""

import re
from dataclasses import dataclass
from typing import Any

from tracermap.imaging.errors import InputError
from tracermap.pipelines.dose.options import DOSE
from tracermap.pipelines.options import parsers
from tracermap.pipelines.options.declaration import option
from tracermap.pipelines.options.groups import Computing, Products, Writing, choice, output, path
from tracermap.pipelines.options.job import Job
from tracermap.pipelines.pet.options import PET
from tracermap.pipelines.tia.options import TIA


def _two_sessions(value: Any, source: str) -> tuple[str, str]:
    words = value if isinstance(value, list) else re.split("[,;]", parsers.text(value, source))
    sessions = [str(word).strip().removeprefix("ses-") for word in words]
    if len(sessions) != 2 or not all(sessions) or sessions[0] == sessions[1]:
        raise InputError(source, f"{value!r} is not two different sessions. Write it like baseline,blocked.")
    return sessions[0], sessions[1]


@dataclass(frozen=True, kw_only=True)
class BidsOptions:
    """Run a cohort: a BIDS data set of PET, or a manifest table of therapy scans."""

    dataset: str | None = path("The data set, or the manifest.", parse=parsers.text, position="BIDS_DIR")
    out: str | None = output("The derivatives folder to write.", position="OUT")
    level: str = choice(
        "Fit each participant, or gather their results.",
        *("participant", "group"),
        default="participant",
        position="LEVEL",
    )
    participant_label: tuple[str, ...] = option(
        "Only these participants, with or without sub-.",
        parsers.text,
        placeholder="LABEL",
        repeatable=True,
        several_words=True,
    )
    derivatives: tuple[str, ...] = path(
        "Folders of preprocessed images, segmentations and curves, such as PETPrep's or FreeSurfer's.",
        "FOLDER",
        parsers.text,
        repeatable=True,
        several_words=True,
    )
    seg: str | None = option(
        "Which segmentation to use, by its seg- label or FreeSurfer's name. LABEL:8,frontal=1003+1028 chooses regions.",
        parsers.text,
        placeholder="LABEL",
    )
    compare: tuple[str, str] | None = option(
        "Two sessions, such as baseline,blocked. The group level adds test-retest figures and occupancy.",
        _two_sessions,
        placeholder="SESSION,SESSION",
    )
    lassen_regions: str | None = option(
        "The regions of the Lassen plots, such as 'ctx-*,*putamen'. The default is all brain tissue.",
        parsers.text,
        placeholder="NAMES",
    )
    method: str | None = option(
        "Any method of pet or, for a manifest, of tia or dose.", parsers.text, placeholder="NAME"
    )
    products: Products
    writing: Writing
    computing: Computing

    def __post_init__(self) -> None:
        if self.compare and self.level != "group":
            raise InputError("--compare", "it is for the group level. Add group after the output folder.")
        if self.lassen_regions and not self.compare:
            raise InputError("--lassen-regions", "it needs two sessions. Give --compare.")


BIDS = Job(
    "bids",
    BidsOptions,
    "tracermap.pipelines.cohort.job:run",
    members=(PET, TIA, DOSE),
    of_each_member=frozenset({"source", "ct", "sidecar", "like"}),
)
