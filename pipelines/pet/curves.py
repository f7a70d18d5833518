"""A PET study's curves, from an image or a table, in the one form that the models take."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from tracermap.imaging.errors import InputError
from tracermap.imaging.grid import Array
from tracermap.imaging.sidecar import Sidecar
from tracermap.imaging.timeline import Timeline
from tracermap.kinetics.core.curves import Curves
from tracermap.kinetics.core.frames import TOLERANCE, Frames


@dataclass(frozen=True)
class CurveGroup:
    """The regions' curves that share one timing. A region that spans beds has a part in several groups."""

    curves: Curves[Frames]
    rows: Array
    """Each curve's place among the regions."""
    voxels: Array


@dataclass(frozen=True)
class PetCurves:
    timeline: Timeline
    sidecar: Sidecar
    units: str
    """As stated, for messages. Curves are on the `scale`, unless a table states no units."""
    names: list[str]
    groups: list[CurveGroup]
    sample: Sequence[Curves[Frames]]
    """What the model is prepared from."""
    reference: Curves[Frames] | None
    end: float
    """Of the last frame that is used, in minutes."""
    tracer: str = field(default="", repr=False)
    """Its name, or empty if none is stated. It is free text from a header, so it goes into no output."""
    scale: str = "Bq/mL"
    """What the curves are in: Bq/mL, SUV or FIA/mL."""
    activity: float | None = None
    """Injected, in Bq."""
    weight: float | None = None
    """kg."""

    @property
    def source(self) -> str:
        return self.timeline.facts.source

    def becquerel_per(self, scale: str) -> float:
        """The Bq/mL of one unit of a scale."""
        if scale == "Bq/mL":
            return 1.0
        cause = "tissue and blood are not in the same units, and one is in " + scale
        if self.activity is None:
            raise self.timeline.facts.missing("injected activity", f"{cause}, which needs the injected activity")
        if scale == "SUV" and self.weight is None:
            raise self.timeline.facts.missing("body weight", f"{cause}, which needs the body's weight")
        return self.activity / (1000 * self.weight if scale == "SUV" and self.weight else 1)


def frames_until(limit: float | None, end_s: Array, source: str) -> Array:
    """The indices of the frames that end by the limit, which is in minutes."""
    kept = np.flatnonzero(end_s / 60 <= (np.inf if limit is None else limit + TOLERANCE))
    if not len(kept):
        raise InputError(source, f"none of its frames ends by {limit:g} min. Give a later --end.")
    return kept


def frames_of(start_s: Array, end_s: Array, timeline: Timeline, weight: Array | None = None) -> Frames:
    return Frames(start_s / 60, end_s / 60, weight, timeline.decay_rate * 60 if timeline.half_life else 0.0)
