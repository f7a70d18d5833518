"""Image files other than DICOM."""
