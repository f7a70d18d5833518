"""A surrogate's readings as the therapy nuclide would have given them: the same biology with another decay."""

from dataclasses import replace

import numpy as np

from tracermap.imaging.errors import InputError
from tracermap.imaging.grid import Array
from tracermap.imaging.nuclides import Nuclide
from tracermap.imaging.timeline import Timeline
from tracermap.pipelines.results.record import Record

_OPTION = "--predict"
_MOST_HALF_LIVES = 12
"""Under a four-thousandth of the surrogate is then left, and its readings are background."""


def decay_swap(measured: Timeline, therapy: Nuclide | None, hours: Array) -> Array:
    """The factor for the activity present at each of these times."""
    if therapy is None or therapy.name == measured.nuclide:
        return np.ones(len(hours))
    if np.max(hours, initial=0) * 3600 * measured.decay_rate > _MOST_HALF_LIVES * np.log(2):
        raise InputError(
            measured.facts.source,
            f"a reading at {hours.max():g} h is over {_MOST_HALF_LIVES} half-lives of the surrogate from its "
            "injection, too late to predict from. Check --nuclide, or leave that reading out.",
        )
    return np.asarray(np.exp((measured.decay_rate - np.log(2) / therapy.half_life) * 3600 * hours))


def as_therapy(measured: Timeline, therapy: Nuclide | None, record: Record) -> Timeline:
    """The timeline of readings to which `decay_swap` has been applied."""
    if therapy is None:
        return measured
    if therapy.name == measured.nuclide:
        record.ignore("predict", f"The readings are of {therapy.name} already")
        return measured
    surrogate = measured.nuclide or "the surrogate"
    record.note(surrogate=surrogate)
    record.step(
        f"The physical decay of {surrogate} was replaced by that of {therapy.name}, whose biology was taken to be the "
        "same; activities and TIA are those of as many MBq of it as were injected of the surrogate."
    )
    facts = measured.facts.overriding("nuclide", _OPTION, surrogate)
    return replace(measured, facts=facts, nuclide=therapy.name, half_life=therapy.half_life)


def surrogate_of(timeline: Timeline) -> str | None:
    """What was measured, if `as_therapy` has put another nuclide in its place."""
    if timeline.facts.origins.get("nuclide") != _OPTION:
        return None
    return timeline.facts.overridden["nuclide"].partition(" (")[0]  # its origin follows in brackets
