"""The options of `train`."""

from dataclasses import dataclass

from tracermap.imaging.nuclides import Nuclide
from tracermap.pipelines.options import parsers
from tracermap.pipelines.options.declaration import option
from tracermap.pipelines.options.groups import Writing, choice, output, path
from tracermap.pipelines.options.job import Job


@dataclass(frozen=True, kw_only=True)
class TrainOptions:
    """Train a model file for a nuclide, a schedule and, if you have one, your own prior."""

    out: str | None = output("The file to write.")
    nuclide: Nuclide | None = option("Such as I-131.", parsers.nuclide, placeholder="NAME")
    times: tuple[float, ...] | None = option("Such as 0h,24h,48h,160h.", parsers.hours, placeholder="TIMES")
    """Hours."""
    prior: str | None = path(
        "A TOML file of the curves to expect. The default is the nuclide's built-in one.", parse=parsers.text
    )
    method: str = choice("What to train.", "ml", "ml-paper", default="ml")
    writing: Writing


TRAIN = Job("train", TrainOptions, "tracermap.pipelines.train.job:run")
