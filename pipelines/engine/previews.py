"""Each job's `Preview`: what its report shows of the image, beside the maps."""

from collections.abc import Mapping, Sequence

import numpy as np

from tracermap.dosimetry.time_activity.study import Schedule
from tracermap.imaging.voxels import Voxels
from tracermap.kinetics.core.contract import Fit, Model
from tracermap.kinetics.core.frames import Frames
from tracermap.pipelines.engine.image import MaskedImage
from tracermap.pipelines.engine.voxel_curves import voxel_curves
from tracermap.pipelines.results.maps import Map, View
from tracermap.pipelines.results.preview import Backdrop, Preview
from tracermap.pipelines.results.tia import TiaResult

_MOST_STATUSES = 256**3


def pet_preview(image: MaskedImage[Frames], view: View, main: Map, model: Model[Frames], scale: str) -> Preview:
    """`scale` is what the image is in."""
    label, factor = ("Activity (kBq/mL)", 1e-3) if scale == "Bq/mL" else (scale, 1.0)
    summed = Backdrop.of_activity("Summed image", image.summed, view)
    return Preview([summed], voxel_curves(image, view, main, model, label, factor))


def tia_preview(
    image: MaskedImage[Schedule],
    view: View,
    layers: Mapping[str, Map],
    model: Model[Schedule],
    injected: float,
    borrowed: Sequence[Mapping[str, float]],
) -> Preview:
    """The image holds fractions of the `injected` MBq.

    The maps of a later cycle take their curves from an earlier one, which the model does not know. The values of the
    regions' fits are then `borrowed` as the typical curves.
    """
    ct = [Backdrop.of_density(layers["density"].voxels, view)] if "density" in layers else []
    scans = Backdrop.of_scans(image.voxels, image.segments[0].timing.hours, view)
    values = {name: np.array([each.get(name, np.nan) for each in borrowed]) for own in borrowed for name in own}
    known = Fit.of(values) if values else None
    curves = voxel_curves(image, view, layers["tiac"], model, "Activity (kBq/mL)", 1e3 * injected, known)
    return Preview([*ct, *scans], curves)


def dose_preview(view: View, tia: Voxels, density: Voxels | None, source: TiaResult | None) -> Preview:
    """`source` lends its voxels' curves and statuses, if the dose is of that one result."""
    ct = [Backdrop.of_density(density, view)] if density else []
    backdrops = [*ct, Backdrop.of_activity("Time-integrated activity", tia, view)]
    if source is None or source.image is None:
        return Preview(backdrops)
    pieces = source.layers["status"].voxels.pieces() if view.grid.size <= _MOST_STATUSES else []
    statuses = [codes.astype(np.uint8) for *_, codes in pieces]
    curves = source.image.preview.curves if source.image.preview else None
    return Preview(backdrops, curves, np.concatenate(statuses) if statuses else None)
