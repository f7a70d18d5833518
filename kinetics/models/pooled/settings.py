"""Every constant of the pooled model, with its origin.

"Tuned" means chosen for the least error on simulated brains, with the real PBR28 and MC1 scans in view. "Chosen" means
set by judgement, where the results hardly depend on the value. Rates are per minute, and times in minutes.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Family:
    """A kind of tracer, as normal distributions of ln α₁ and of the logit of the slow term's share of DV."""

    weight: float
    slow_rate: float
    slow_rate_log_sd: float
    share_logit: float
    share_logit_sd: float


@dataclass(frozen=True)
class SampleSettings:
    """What differs between a table's curves and an image's voxels."""

    pooling_gain: float
    """The factor by which pooling with neighbours lowers a curve's variance."""
    least_noise: float
    """As a share of the mean curve."""
    ignored_share: float
    """Of the curves that fit worst, which have no say in the model's error."""
    least_mismatch: float
    prior_strength: float
    """The number of curves that the broad prior counts as."""


@dataclass(frozen=True)
class PooledSettings:
    # The scan
    fewest_frames: int = 7
    """Four parameters, and three directions in which to see the noise."""

    # The grid of shapes, over ln α₁, ln α₂ and the logit of the slow term's share of DV
    slow_rates: tuple[float, float] = (4e-4, 1.0)
    """From trapped for any scan's length, to the fastest k2 that the brain has."""
    fast_rates: tuple[float, float] = (0.025, 3.5)
    """A faster term cannot be told from blood in frames of 15 s."""
    share_logits: tuple[float, float] = (-3.0, 6.7)
    """From 5% to 99.9%, which is one tissue."""
    grid_steps: tuple[float, float, float] = (0.3, 0.4, 0.6)
    """Chosen so that ln DV is nearly linear within a cell."""
    member_offset: float = 0.45
    """Of a cell's width. It is wider than a uniform cell's deviation of 0.29, so that neighbouring cells blend."""
    families: tuple[Family, ...] = (
        Family(1.0, 0.03, 1.1, 0.7, 1.6),
        Family(0.1, 0.06, 1.2, 5.5, 0.8),
        Family(0.03, 6e-4, 0.5, 4.0, 1.5),
    )
    """Two-tissue tracers, centred near Table 1 of Guo et al.; nearly one-tissue ones; and nearly irreversible ones."""
    fast_rate: tuple[float, float] = (0.25, 1.0)
    """The median of α₂ and the deviation of its logarithm, likewise."""
    least_density: float = 2e-5
    """Chosen: cells rarer than this share of the commonest only cost time."""

    # Errors
    blood_volume_sd: float = 0.01
    delay_sd: float = 1.5 / 60
    """How much blood volume and arrival time vary across a brain: grey and white matter differ by twice this."""
    bolus_height: float = 4.0
    bolus_minutes: float = 2.0
    """Without blood, the bolus is the tissue's upslope over K1, here 0.25 per minute, while it lasts."""
    drift_spacing: float = 0.5
    drift_share: float = 0.5
    """Tuned: errors of model and input drift over this much log time, and are this share of the model's error."""
    spanned_rates: tuple[float, float] = (0.002, 1.5)
    """The coordinates hold one-tissue curves of these rates. Outside them, curves hardly differ."""
    mean_curve_copies: int = 60
    """More than there are such curves, which makes the study's mean curve the first coordinate."""
    voxel_noise_axes: int = 12
    """Enough to measure a voxel's noise, since neighbours pool their estimates too."""
    mismatches: tuple[float, float, int] = (0.00035, 0.064, 16)
    """The errors of the model that are tried, as shares of the curve: from below the grid's own to a useless fit."""
    ideal_mismatch_plasma: float = 0.003
    ideal_mismatch_reference: float = 0.005
    """Measured on noise-free phantoms, which partial volume and the grid of shapes make miss the model."""
    ideal_margin: float = 1.4
    """One step of `mismatches`: only an error beyond it is the study's own."""
    large_model_error: float = 0.04
    """Chosen as a level that the real scans stay below."""

    regions: SampleSettings = SampleSettings(1, 1e-4, 0.1, 0.0, 1000)
    """Chosen. The regions of one scan share their errors, so even a hundred say little of which shapes are common."""
    voxels: SampleSettings = SampleSettings(10, 3e-3, 0.6, 0.0022, 30)
    """Tuned. Up to half of an image may be scalp, bone or vessels, which say nothing of how the model suits the organ.
    Without the least noise, a noise-free image would discount all that blood volume and delay could explain."""

    # Neighbours and the sample
    reach_mm: float = 7.5
    """About the resolution of a brain scan."""
    shape_tolerance: float = 0.04
    amplitude_tolerance: float = 0.3
    """Tuned: neighbours that differ by less than these shares of the curve do not lie across an edge."""
    sample_size: int = 3000
    """Chosen: more curves no longer change the prior."""
    bright_quantile: float = 0.8
    bright_share: float = 0.3
    """Tuned: voxels below this share of that quantile are rim, scalp or air, and stay out of the sample."""

    # The learned prior
    least_learning_mismatch: float = 0.002
    """About the spacing of the cells, below which their likelihoods would not overlap."""
    common_cells: int = 200
    """Chosen: so many account for nearly all voxels."""
    broad_share: float = 0.1
    """Chosen: the broad prior's part in the learned one, which keeps every rare shape possible."""
    trapped_below: float = 0.2
    """Chosen: a shape that shows less of its DV by the end of the scan is as good as trapped."""
    slow_penalty: float = 20.0
    slow_penalty_error: float = 0.01
    slow_penalty_from: float = 0.3
    """Tuned on the real scans. The log odds against a shape, for each unit of its unobserved DV over the observed
    beyond the last value. They reach their full size at that error of the model."""
    slow_handicap: float = 0.15
    slow_handicap_range: tuple[float, float] = (1.0, 7.0)
    """Tuned: the same, over this range of that ratio, for each step of learning the weights."""
    precisions: tuple[float, ...] = (0.005, 0.0015)
    """The grid is halved for curves more precise than each of these, which are the errors of its linear cells."""
    refined_share: float = 0.004
    most_refined: int = 700
    """Chosen for speed: the cells to halve hold this much of some curve's posterior, and are no more than so many."""

    # The reference region's own kinetics
    reference_two_tissue: tuple[float, float, float] = (0.022, 0.2, 0.8)
    reference_two_tissue_sd: tuple[float, float, float] = (0.6, 0.6, 0.9)
    """β₁, β₂ and the logit of the slow share, near those of the cerebellum in Table 1 of Guo et al."""
    reference_one_tissue: tuple[float, float, float] = (0.08, 0.5, 3.0)
    reference_one_tissue_sd: tuple[float, float, float] = (0.6, 0.6, 1.0)
    nearly_one_tissue_logit: float = 2.5
    """Chosen: one candidate in four is a reference of nearly one tissue, as SRTM assumes."""
    reference_rates: tuple[float, float] = (0.004, 2.5)
    """Of the two-tissue fits that judge each candidate."""
    reference_least_scatter: float = 0.0015
    reference_freedom: int = 6
    """Tuned: the reference's errors are common to all curves, so together they count for little more than one."""
    other_input_misfit: float = 6.0
    """Chosen: tissue that misfits this many times the median is fed by another input, and has no say."""
    likely_share: float = 0.3
    blending_width: float = 30.0
    """Tuned: the chosen shape is a blend of the candidates around the most central of the likely ones."""
    smooth_from: float = 4.0
    """The reference's peak has passed by then, and its washout is smooth."""

    # Values and status
    voxel_shape_sd: tuple[float, float] = (0.02, 0.085)
    """Tuned for coverage: a voxel's own shape moves ln DV by the first, and the second times its unobserved share."""
    least_signal: float = 2.0
    """Standard deviations above zero."""
    short_scan: float = 25.0
    settled_share: float = 0.9
    """Chosen: a shorter scan cannot rule out a slow term, so only curves that show this much of their DV get one."""
    least_observed_reference: float = 1 / 3
    """Tuned: without blood, a slower tracer cannot be told from an irreversible one."""
    most_trapped: float = 0.4
    most_trapped_if_irreversible: float = 0.02
    """Tuned: the probability of being trapped beyond which a curve gets no DV."""
    widest_log_sd: float = 0.5
    """Chosen: a DV that is less certain says nothing."""
    unusual_misfit: float = 30.0
    poor_misfit: float = 80.0
    """Chi-squares on seven coordinates: chance gives the first to one voxel in 10,000, and never the second."""
