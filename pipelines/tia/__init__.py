"""The `tia` and `train` jobs."""
