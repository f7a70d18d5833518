"""The model prepared from a therapy study."""

from collections.abc import Sequence

from tracermap.dosimetry.time_activity.study import Schedule, TherapyModel, TherapyStudy
from tracermap.imaging.errors import InputError
from tracermap.imaging.timeline import Timeline
from tracermap.kinetics.core.curves import Curves
from tracermap.pipelines.options.methods import Method
from tracermap.pipelines.results.record import Record
from tracermap.pipelines.running import attributed_to, note_model
from tracermap.pipelines.train.model_files import open_priors


def prepare_model(
    sample: Sequence[Curves[Schedule]],
    timeline: Timeline,
    method: Method,
    model_file: str | None,
    prior_file: str | None,
    record: Record,
) -> TherapyModel:
    decay_rate, source = timeline.decay_rate * 3600, timeline.facts.source
    priors, cache = open_priors(model_file, prior_file, timeline.nuclide, method.name, record)
    if not sample:
        raise InputError(source, "it has no usable readings. A probe series must start within 6 h of injection.")
    with attributed_to(source):
        model: TherapyModel = method.model(TherapyStudy(sample, decay_rate, priors, cache), **method.options)
    note_model(record, model, method)
    record.note(nuclide=timeline.nuclide)
    return model
