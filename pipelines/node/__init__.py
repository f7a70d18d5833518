"""`serve`: a DICOM node that receives scans, runs the job that fits, and sends the result on."""
