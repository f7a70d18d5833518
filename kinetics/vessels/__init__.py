"""Each curve's own delay and blood volume. Organs run from 0.5% to 100% blood, and differ by half a minute.

delays    the input's curves at every delay
arrival   the fit that finds both, and with them the Ki and K1 of a trapped tracer
regions   that fit for regional curves, each with its own noise
voxels    that fit for voxels, each pooled with like neighbours
"""
