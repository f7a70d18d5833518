"""Partial-volume correction of regions, for SPECT and PET alike."""
