"""The model prepared from a therapy study."""

from collections.abc import Sequence
from pathlib import Path

from tracermap.dosimetry.time_activity.agents import (
    IODIDE,
    MICROSPHERES,
    UNKNOWN,
    agent_shares,
    agent_stated,
    priors_from,
)
from tracermap.dosimetry.time_activity.prior import Prior
from tracermap.dosimetry.time_activity.study import Kind, Schedule, TherapyModel, TherapyStudy
from tracermap.imaging.errors import InputError
from tracermap.imaging.timeline import Timeline
from tracermap.kinetics.core.curves import Curves
from tracermap.pipelines.results.record import Record
from tracermap.pipelines.running import attributed_to, note_model
from tracermap.pipelines.tia.options import TiaOptions
from tracermap.pipelines.tia.surrogates import surrogate_of
from tracermap.pipelines.train.model_files import TrainedArrays, open_model, prior_settings


def prepare_model(
    sample: Sequence[Curves[Schedule]], timeline: Timeline, tracer: str, options: TiaOptions, record: Record
) -> TherapyModel:
    """`tracer` is the agent's name as the files state it, if they do."""
    decay_rate, source, method = timeline.decay_rate * 3600, timeline.facts.source, options.method
    priors, cache = _priors(timeline, agent_stated(tracer), options, record)
    if not sample:
        raise InputError(source, "it has no usable readings. A probe series must start within 6 h of injection.")
    with attributed_to(source):
        model: TherapyModel = method.model(TherapyStudy(sample, decay_rate, priors, cache), **method.options)
    note_model(record, model, method)
    record.note(nuclide=timeline.nuclide)
    is_assumed = priors[Kind.ORGAN].name.startswith(f"{MICROSPHERES}, ")
    if is_assumed and model.uses_priors and min(curves.timing.distinct for curves in sample) <= 2:
        record.warn(
            f"{timeline.nuclide} was taken to stay in place, as microspheres do, unless it fell faster than it decays. "
            "One or two readings can hardly show that, so give --agent."
        )
    return model


def _priors(
    timeline: Timeline, stated: str, options: TiaOptions, record: Record
) -> tuple[dict[Kind, Prior], TrainedArrays]:
    nuclide, method = timeline.nuclide, options.method
    if options.prior is not None and (options.model or options.agent):
        other = "--model" if options.model else "--agent"
        raise InputError("--prior", f"{other} brings a prior of its own. Give either {other} or --prior.")
    if options.model is not None:
        record.add_input("model", [Path(options.model)])
        return open_model(options.model, nuclide, options.agent, method.name)
    record.add_input("prior", [Path(options.prior)] if options.prior else [])
    agent = None
    if not method.model.uses_priors:
        for name in filter(vars(options).get, ("agent", "prior")):
            record.ignore(name, f"{method.model.title} has no prior")
    if options.prior is None and (options.agent or method.model.uses_priors):
        agent = _agent(options.agent, stated, timeline, record)
    with attributed_to(options.prior):
        return priors_from(prior_settings(nuclide, agent, options.prior, surrogate_of(timeline))), TrainedArrays()


def _agent(given: str | None, stated: str, timeline: Timeline, record: Record) -> str:
    """The user's word wins over the files'. Either must fit the nuclide."""
    agent = given or stated
    with attributed_to("--agent" if given else timeline.facts.source):
        agent_shares(agent, timeline.nuclide)
    if given is None and stated != UNKNOWN:
        record.set("agent", stated, "read")
    elif stated not in (UNKNOWN, agent) and not (stated == IODIDE and agent.startswith("nai")):
        record.warn(f"The files state {stated} as the agent, and --agent {agent} was used in its place.")
    return agent
