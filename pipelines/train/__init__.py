"""The `train` job, and the model files that it writes."""
