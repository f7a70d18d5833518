"""Algorithm 1's model on all frames, averaged over curve shapes whose weights are learned from the study.

`docs/methods.md` derives it. In short, C = φ₁E(α₁) + φ₂E(α₂) and DV = φ₁/α₁ + φ₂/α₂. A voxel's amplitude comes from its
own curve. Its shape comes from its curve pooled with like neighbours, weighed against the shapes of the whole study.

Each module is one stage, and `settings` holds every constant that they use. For all curves:

    tissue         one-tissue curves for the input, from which all shapes are made
    shapes         the grid of two-tissue shapes, and the broad prior on it
    reference      the reference region's own kinetics, where there is no blood
    binding        whether the tracer is trapped
    estimates      each curve's values, deviations and status

For regions, each by itself:

    region_cells   the average over shapes, with a curve's own weights
    regions        a curve's errors, and the average over the size of the model's
    region_model   the fit, as reversible or as trapped

For voxels, which learn from each other:

    shared_error   the error of the input, which is taken out of all
    projection     to a few coordinates with equal error
    sample         the curves that speak for the study
    prior          the model's error, and how often each shape occurs
    calibration    those estimates, made in order
    voxels         the fit
"""
