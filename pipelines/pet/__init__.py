"""The `pet` job."""
