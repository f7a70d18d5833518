"""The therapy models. Each is listed in `tracermap.dosimetry.registry`."""
