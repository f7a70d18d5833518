"""The `convert` and `tacs` jobs."""
