"""The options of `bids`. It also takes those of `pet`, `tia` and `dose`, and passes them on to every run."""

from dataclasses import dataclass

from tracermap.pipelines.dose.options import DOSE
from tracermap.pipelines.options import parsers
from tracermap.pipelines.options.declaration import option
from tracermap.pipelines.options.groups import Computing, Products, Writing, choice, output, path
from tracermap.pipelines.options.job import Job
from tracermap.pipelines.pet.options import PET
from tracermap.pipelines.tia.options import TIA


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
        "Folders of preprocessed images, segmentations and curves, such as PETPrep's.",
        "FOLDER",
        parsers.text,
        repeatable=True,
        several_words=True,
    )
    seg: str | None = option(
        "Which segmentation to use, by its seg- label, where there are several.", parsers.text, placeholder="LABEL"
    )
    method: str | None = option(
        "Any method of pet or, for a manifest, of tia or dose.", parsers.text, placeholder="NAME"
    )
    products: Products
    writing: Writing
    computing: Computing


BIDS = Job(
    "bids",
    BidsOptions,
    "tracermap.pipelines.cohort.job:run",
    members=(PET, TIA, DOSE),
    of_each_member=frozenset({"source", "blood", "ct", "sidecar", "like"}),
)
