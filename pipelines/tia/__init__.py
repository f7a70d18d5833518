"""The `tia` job."""
