"""Each job's `Preview`: what its report shows of the image, beside the maps."""

from typing import Any

from tracermap.dosimetry.time_activity.study import Schedule
from tracermap.imaging.voxels import Voxels
from tracermap.kinetics.core.contract import Model
from tracermap.kinetics.core.frames import Frames
from tracermap.pipelines.engine.image import MaskedImage
from tracermap.pipelines.engine.voxel_curves import voxel_curves
from tracermap.pipelines.results.maps import Map, View
from tracermap.pipelines.results.preview import Backdrop, Preview


def pet_preview(image: MaskedImage[Frames], view: View, main: Map, model: Model[Frames], scale: str) -> Preview:
    """`scale` is what the image is in."""
    label, factor = ("Activity (kBq/mL)", 1e-3) if scale == "Bq/mL" else (scale, 1.0)
    summed = Backdrop.of_activity("Summed image", image.summed, view)
    return Preview([summed], voxel_curves(image, view, main, model, label, factor))


def tia_preview(
    image: MaskedImage[Schedule], view: View, tiac: Map, model: Model[Any] | None, injected: float, density: Map | None
) -> Preview:
    """The image holds fractions of the `injected` MBq."""
    ct = [Backdrop.of_density(density.voxels, view)] if density else []
    scans = Backdrop.of_scans(image.voxels, image.segments[0].timing.hours, view)
    return Preview([*ct, *scans], voxel_curves(image, view, tiac, model, "Activity (kBq/mL)", 1e3 * injected))


def dose_preview(view: View, tia: Voxels, density: Voxels | None, of_tia: Preview | None) -> Preview:
    """`of_tia` lends the voxels' curves."""
    ct = [Backdrop.of_density(density, view)] if density else []
    return Preview(
        [*ct, Backdrop.of_activity("Time-integrated activity", tia, view)], of_tia.curves if of_tia else None
    )
