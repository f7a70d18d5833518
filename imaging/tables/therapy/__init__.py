"""Therapy tables: `times` since the injection, net `readings`, their `grouping` by patient, and so the `curves`."""

from tracermap.imaging.tables.therapy.curves import TherapyCurve, TherapyTable, read_therapy_table

__all__ = ["TherapyCurve", "TherapyTable", "read_therapy_table"]
