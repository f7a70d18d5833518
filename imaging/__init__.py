"""Files to arrays with geometry, timing and units, and back."""
