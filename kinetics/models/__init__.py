"""The PET models. Each is listed in `tracermap.kinetics.registry`."""
