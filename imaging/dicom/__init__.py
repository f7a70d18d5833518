"""DICOM in and out. pydicom does all the parsing."""
