"""What belongs together in a patient's DICOM export: the scans of each injection, their CTs and their contours."""
