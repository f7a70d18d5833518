"""The options of `train`."""

from dataclasses import dataclass
from typing import Any

from tracermap.imaging.errors import InputError
from tracermap.imaging.nuclides import Nuclide
from tracermap.kinetics.core.errors import ModelError
from tracermap.pipelines.options import parsers
from tracermap.pipelines.options.declaration import option
from tracermap.pipelines.options.groups import Writing, choice, output, path
from tracermap.pipelines.options.job import Job


def _agent(value: Any, source: str) -> str:
    from tracermap.dosimetry.time_activity.agents import agent_given  # --help must not wait for numpy

    try:
        return agent_given(parsers.text(value, source))
    except ModelError as error:
        raise InputError(source, str(error)) from None


def agent_option(default: str, **details: Any) -> Any:
    return option(
        "What was given, which chooses the prior: nai (after thyroidectomy), nai-thyroid, mibg, dotatate, psma, "
        f"microspheres, other or unknown, or a trade name. {default}",
        _agent,
        placeholder="NAME",
        **details,
    )


@dataclass(frozen=True, kw_only=True)
class TrainOptions:
    """Train a model file for a nuclide, a schedule and, if you have one, your own prior."""

    out: str | None = output("The file to write.")
    nuclide: Nuclide | None = option("Such as I-131.", parsers.nuclide, placeholder="NAME")
    times: tuple[float, ...] | None = option("Such as 0h,24h,48h,160h.", parsers.hours, placeholder="TIMES")
    """Hours."""
    agent: str | None = agent_option("The default is to weigh all that the nuclide has.")
    prior: str | None = path(
        "A TOML file of the curves to expect. The default is the agent's built-in one.", parse=parsers.text
    )
    method: str = choice("What to train.", "ml", "ml-paper", default="ml")
    writing: Writing


TRAIN = Job("train", TrainOptions, "tracermap.pipelines.train.job:run")
