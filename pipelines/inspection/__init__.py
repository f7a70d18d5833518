"""The `inspect` job."""
