"""What `--blood` and `--population-input` name: samples, a vessel, a table's column, or a population."""

import os
from dataclasses import dataclass, replace

import numpy as np

from tracermap.imaging.errors import InputError
from tracermap.imaging.masks import split_choice
from tracermap.imaging.regions import Region, choose
from tracermap.imaging.tables.blood import read_blood
from tracermap.imaging.tables.headings import Hints
from tracermap.imaging.tables.pet import holds_frame_means
from tracermap.imaging.tables.sheet import is_table
from tracermap.kinetics.core.curves import Curves
from tracermap.kinetics.core.frames import Frames
from tracermap.kinetics.inputs.noninvasive import ScannedBlood
from tracermap.kinetics.inputs.recording import Recording
from tracermap.pipelines.options.groups import ReadingFrames, Source
from tracermap.pipelines.pet.curves import PetCurves
from tracermap.pipelines.pet.options import BloodOptions
from tracermap.pipelines.pet.outlines import is_region_name
from tracermap.pipelines.pet.recordings import MeasuredBlood, read_blood_files
from tracermap.pipelines.pet.table import read_table
from tracermap.pipelines.results.pet import ImageInput
from tracermap.pipelines.results.record import Record
from tracermap.pipelines.tables import note_tables

_UNCORRECTED_SD = 0.1
"""Of the scale of a vessel's mean curve, of which nothing else is known."""


@dataclass(frozen=True)
class Population:
    source: str
    recordings: list[Recording]


@dataclass(frozen=True)
class Blood(MeasuredBlood):
    """The samples, with what the scan and a population add."""

    vessel: Source = None
    """The one `--blood` that is no table of samples."""
    population: Population | None = None
    scanned: ScannedBlood | None = None
    shown: ImageInput | None = None
    """Both are there once the vessel's curve has been read."""

    @property
    def vessel_name(self) -> str:
        return os.fspath(self.vessel) if isinstance(self.vessel, str | os.PathLike) else "in memory"

    @property
    def source(self) -> str:
        return ", ".join(filter(None, [f"--blood {self.vessel_name}" * (self.vessel is not None), super().source]))

    @property
    def is_automatic(self) -> bool:
        return isinstance(self.vessel, str) and self.vessel.lower() == "auto"

    @property
    def is_of_a_table(self) -> bool:
        """Whether the vessel's curve is in a table of its own."""
        return self.vessel is not None and is_table(split_choice(self.vessel)[0])

    @property
    def is_drawn(self) -> bool:
        """Whether the vessel is a mask, or a name among the regions."""
        return self.vessel is not None and not self.is_automatic and not self.is_of_a_table


def read_blood_sources(options: BloodOptions, reading: ReadingFrames, hints: Hints, record: Record) -> Blood:
    is_vessel = [_is_vessel(source, hints) for source in options.blood]
    if sum(is_vessel) > 1:
        raise InputError("--blood", "it names two curves of the scan. Give one, and any number of tables of samples.")
    samples = tuple(source for source, own in zip(options.blood, is_vessel, strict=True) if not own)
    measured = read_blood_files(replace(options, blood=samples), reading.injected_at, hints, record)
    population = None
    if options.blood and options.population_input is not None:
        population = _read_population(options.population_input, hints, record)
    vessel = options.blood[is_vessel.index(True)] if any(is_vessel) else None
    return Blood(measured.options, measured.tables, measured.injected_at, vessel, population)


def with_column(blood: Blood, curves: PetCurves, record: Record) -> Blood:
    """The vessel is a column of the study's own table."""
    if blood.is_automatic or not is_region_name(blood.vessel):
        raise InputError(blood.source, "it needs an image, and the input is a table. Give --blood a column's name.")
    columns = [Region(name, -1, (), np.empty(0)) for name in curves.names]
    chosen = [curves.names.index(column.name) for column in choose(columns, blood.vessel, f"--blood: {curves.source}")]
    group = next((group for group in curves.groups if np.isin(chosen, group.rows).all()), None)
    if group is None:
        raise InputError(blood.source, "it has no values, or its columns have them in different frames. Choose one.")
    means = group.curves.values[:, np.isin(group.rows, chosen)].mean(axis=1, keepdims=True)
    return _with_curve(blood, group.curves.with_values(means), record)


def with_table(blood: Blood, curves: PetCurves, reading: ReadingFrames, hints: Hints, record: Record) -> Blood:
    """The vessel is in a table of its own, as `tacs` writes one. `FILE:name` chooses its column."""
    (path, wanted), own, options = split_choice(blood.vessel), Record(record.command), blood.options
    # The study's options describe the study. Times that `tacs` wrote already count from the injection.
    reading = replace(reading, frames=None, sidecar=(), injected_at=None, units=options.blood_units)
    reading = replace(reading, decay_corrected_to=options.blood_decay_corrected_to)

    def read(column: str | None) -> PetCurves:
        return read_table(path, reading, column, None, hints, own, blood=blood, drop_faulty=False)

    if wanted is None and len(names := read(None).names) > 1:
        raise InputError(path, f"it holds {len(names)} curves. Choose the blood among them, as in FILE:{names[0]}.")
    table = read(wanted or names[0])
    assert table.reference is not None
    if table.scale != curves.scale and not (table.scale and curves.scale):
        raise InputError(path, "its units or the study's are not stated. Give --blood-units, or --units.")
    factor = (
        1 if table.scale == curves.scale else curves.becquerel_per(table.scale) / curves.becquerel_per(curves.scale)
    )
    record.add_input("blood", own.input_files)
    record.note(tables=[*record.results.get("tables", []), *own.results.get("tables", [])[-1:]])
    record.warn(*own.warnings)
    return _with_curve(blood, table.reference.with_values(factor * table.reference.values), record)


def _with_curve(blood: Blood, curve: Curves[Frames], record: Record) -> Blood:
    frames, means = replace(curve.timing, weight=None), curve.values[:, 0]
    if not any(table.scales for table in blood.tables):
        record.warn(
            "The input is a table's curve, which cannot be corrected for spill. Unless it is of the middle of a wide "
            "vessel, it reads low, and DV and Ki high. The image, or a manual sample, would mend that."
        )
    return replace(blood, scanned=ScannedBlood(frames, means, _UNCORRECTED_SD), shown=ImageInput(frames, means, means))


def _is_vessel(source: Source, hints: Hints) -> bool:
    if isinstance(source, str) and source.lower() == "auto":
        return True
    path, wanted = split_choice(source)
    if is_table(path):
        return wanted is not None or holds_frame_means(path, hints)
    # A file that is missing goes to the reader of samples, which says so.
    return not isinstance(path, str | os.PathLike) or os.path.exists(path) or is_region_name(source)


def _read_population(source: Source, hints: Hints, record: Record) -> Population:
    """Its scale does not matter, so it need not state a unit."""
    tables, recordings = read_blood(source, "Bq/mL", hints), []
    for table in tables:
        if (
            table.is_raw
            or table.sidecar.get("DecayCorrected") is False
            or (table.clock_zeros and table.injection is None)
        ):
            raise InputError(
                table.source, "a population's curve must be corrected for decay, and timed from injection."
            )
        recordings.append(Recording((table.seconds - (table.injection or 0)) / 60, table.columns))
        record.add_input("population_input", table.files)
    note_tables(record, "population", [table.account for table in tables])
    return Population(tables[0].source, recordings)
