"""Monte Carlo transport of photons and electrons through voxels. `docs/dose.md` describes the method."""
