"""The dose job."""
