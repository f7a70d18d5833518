"""How options are declared, and parsed once into typed values. Nothing here imports NumPy, so `--help` is quick."""
