"""The jobs: Python API, command line, voxel engine, cohorts and reports."""
