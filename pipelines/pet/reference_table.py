"""A reference curve in a table of its own, as PETPrep writes it."""

import os
from dataclasses import replace

from tracermap.imaging.errors import InputError
from tracermap.imaging.masks import split_choice
from tracermap.imaging.tables.headings import Hints
from tracermap.imaging.tables.sheet import is_table
from tracermap.pipelines.options.groups import Source
from tracermap.pipelines.pet.curves import PetCurves
from tracermap.pipelines.pet.options import PetOptions
from tracermap.pipelines.pet.recordings import MeasuredBlood
from tracermap.pipelines.pet.table import read_table
from tracermap.pipelines.results.record import Record


def is_reference_table(reference: Source) -> bool:
    path = split_choice(reference)[0]
    return isinstance(path, str | os.PathLike) and os.path.exists(path) and is_table(path)


def with_reference_table(
    curves: PetCurves, options: PetOptions, blood: MeasuredBlood, hints: Hints, record: Record
) -> PetCurves:
    """It is read with the same sidecars and options as the study's own table. `FILE:name` chooses its column."""
    (path, wanted), own = split_choice(options.reference), Record(record.command)

    def read(column: str | None) -> PetCurves:
        return read_table(path, options.reading, column, options.end, hints, own, blood=blood, drop_faulty=False)

    if wanted is None and len(names := read(None).names) > 1:
        raise InputError(path, f"it holds {len(names)} curves. Choose the reference among them, as in FILE:{names[0]}.")
    table = read(wanted or names[0])
    assert table.reference is not None
    if table.scale != curves.scale or (not table.scale and table.units != curves.units):
        units = f"{table.units or 'not stated'}, and those of {curves.source} are {curves.units or 'not stated'}"
        raise InputError(path, f"its units are {units}. State them for both, or give --units.")
    record.add_input("reference", own.input_files)
    record.warn(*own.warnings)
    return replace(curves, reference=table.reference)
