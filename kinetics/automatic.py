"""t* and k2', where the user leaves them to the study."""

import numpy as np

from tracermap.kinetics.bases import reference_tissue_fit
from tracermap.kinetics.model import ModelError
from tracermap.kinetics.regression import Arrangement, late_terms, regress_curves
from tracermap.kinetics.study import Study, shape_groups

_SETTLED = 0.01
_LATEST_SHARE = 0.4
_FEWEST_FRAMES = 5


def t_star(study: Study, k2_ref: float = np.inf) -> float:
    """The earliest start from which Logan's slope is within 1% of what any later start gives, up to 40% of the scan."""
    if study.t_star is not None:
        return study.t_star
    frames, curves = study.typical.timing, study.tissue(study.typical)
    frames.require(3)
    last = min(
        int(np.searchsorted(frames.start, _LATEST_SHARE * frames.end[-1], "right")) - 1, len(frames) - _FEWEST_FRAMES
    )
    first = min(int(np.searchsorted(frames.start, 2.0)), max(last, 0))
    delivered = study.input.integral_means(frames) + study.input.means(frames) / k2_ref
    slopes = []
    for start in range(first, max(last, first) + 1):
        late = np.arange(start, len(frames))
        terms = late_terms(frames, late)
        slopes.append(regress_curves(Arrangement.LOGAN, curves, terms, delivered[late], np.ones(len(late)))[0])
    drift = [np.max(np.median(np.abs(np.array(slopes[i:]) / slope - 1), axis=1)) for i, slope in enumerate(slopes)]
    return float(frames.start[first + np.argmax(~(np.array(drift) > _SETTLED))])


def k2_ref(study: Study) -> float:
    """The reference's efflux rate by SRTM, from the curves that differ most from the reference and so show it best."""
    if study.k2_ref is not None:
        return study.k2_ref
    block = shape_groups(study.brightest)
    values = reference_tissue_fit(study, block).values
    rate, contrast = values["k2"] / values["r1"], np.log(np.abs(values["dvr"])) ** 2
    usable = np.flatnonzero((rate > 0.005) & (rate < 3) & (contrast > 0.05**2))
    if not len(usable):
        raise ModelError(
            "no curve differs enough from the reference to estimate k2'. Give it, as in --k2-ref 0.15/min."
        )
    ranked = usable[np.argsort(rate[usable])]
    weight = np.cumsum(np.minimum(contrast[ranked], 1))
    return float(rate[ranked[np.searchsorted(weight, weight[-1] / 2)]])
