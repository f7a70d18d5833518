"""Options that this study leaves without effect. They are refused, or warned of and taken out of the record."""

from dataclasses import fields

from tracermap.imaging.errors import InputError
from tracermap.imaging.series import SUV, Series
from tracermap.kinetics.inputs.function import InputKind
from tracermap.pipelines.options.declaration import flag
from tracermap.pipelines.pet.options import BloodOptions, PetOptions
from tracermap.pipelines.results.record import Record


def check_input_options(options: PetOptions, kind: InputKind, record: Record) -> None:
    """Those of blood where the input is a reference region, and the reverse."""
    blood, model = options.arterial, options.method.model
    if kind is InputKind.PLASMA:
        if "k2_ref" in options.method.changed and "k2_ref" in options.method.options:
            record.ignore("k2_ref", f"{model.title} works from the blood")
        return
    by_default = "auto" if model.corrects_blood else 0.0
    defaults = {"blood": (), "delay": by_default, "blood_volume": by_default, "no_metabolites": False}
    for name in (each.name for each in fields(BloodOptions)):
        if getattr(blood, name) in (None, defaults.get(name)):
            record.forget(name)
        elif blood.blood:
            record.ignore(name, f"{model.title} works from the reference region alone")
        else:
            raise InputError(flag(name), "it applies to blood, and there is none. Leave it out, or give --blood.")


def check_source_options(
    options: PetOptions, kind: InputKind, series: Series | None, record: Record, *, reads_vessel: bool = False
) -> None:
    """Those that do not apply to this image, or to a table, which has no `series`."""
    if series is None and options.motion == "on":
        record.ignore("motion", "A table has no frames to realign")
    resolution = options.anatomy.resolution
    serves_input = reads_vessel and not isinstance(resolution, str)
    if resolution != "off" and options.masks.regions is None and not serves_input:
        cause = "it applies to images, and the input is a table" if series is None else "it needs labels in --regions"
        raise InputError("--resolution", f"{cause}. Leave it out{', or give them' * (series is not None)}.")
    # With blood they serve to check it, and `blood_input` sees to them.
    if kind is not InputKind.PLASMA and (series is None or series.units != SUV):
        for name in ("activity", "weight"):
            if getattr(options.reading, name) is not None:
                record.ignore(name, "The values are not an image in SUV")
