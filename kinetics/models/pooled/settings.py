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
    bolus_minutes: float = 4.0
    """Without blood, the bolus is the tissue's upslope over K1, here 0.25 per minute, while it lasts."""
    input_drift: float = 2.0
    """Tuned: noisy blood makes the input drift by this many times the deviation that it gives DV."""
    drift_spacing: float = 0.5
    drift_share: float = 0.5
    """Tuned: errors of model and input drift over this much log time, and are this share of the model's error."""
    spanned_rates: tuple[float, float] = (0.002, 1.5)
    """The coordinates hold one-tissue curves of these rates. Outside them, curves hardly differ."""
    mean_curve_copies: int = 60
    """More than there are such curves, which makes the study's mean curve the first coordinate."""
    mismatches: tuple[float, float, int] = (0.00035, 0.064, 16)
    """The errors of the model that are tried, as shares of the curve: from below the grid's own to a useless fit."""
    ideal_mismatch_plasma: float = 0.003
    ideal_mismatch_reference: float = 0.003
    """Measured on noise-free phantoms, which partial volume and the grid of shapes make miss the model."""
    ideal_margin: float = 1.4
    """One step of `mismatches`: only an error beyond it is the study's own."""
    shared_size_range: tuple[float, float] = (0.008, 0.018)
    shared_minutes: float = 30.0
    """Tuned. The mean curves' early misfit is always taken out of the voxels, fading over so many minutes. Ever more of
    the late one is, as its size passes through that range."""
    shared_error_range: tuple[float, float] = (0.003, 0.006)
    """Chosen: as the model's error passes through these, the misfit is reported as more than noise."""
    large_model_error: float = 0.04
    """Chosen as a level that the real scans stay below."""

    least_mismatch: float = 0.0022
    """Tuned. It is about the spacing of the cells, below which their likelihoods would not overlap."""
    least_noise: float = 3e-3
    least_table_noise: float = 1e-4
    """Tuned. Without it, a noise-free image would discount all that blood volume and delay could explain."""
    ignored_share: float = 0.6
    """Tuned: of the voxels that fit worst. Scalp, bone and vessels say nothing of how the model suits the organ."""

    # Regions
    region_errors: tuple[float, ...] = (0.002, 0.006, 0.015, 0.035)
    region_error_prior: tuple[float, ...] = (0.5, 0.25, 0.2, 0.05)
    """The sizes of the model's error that are averaged over, as shares of the curve, and how common each is."""
    region_penalties: tuple[float, ...] = (1.5, 30, 40, 40)
    """Tuned on the real scans: `slow_penalty` at each of those sizes."""
    rough_share: float = 1.5
    bolus_jitter: float = 2.0
    bolus_share: float = 4.0
    """Tuned on the real scans. Beside its drift, each frame errs by these multiples of the model's error: of the curve,
    of its change in a minute, and of its blood."""
    least_region_noise: float = 3e-4
    """Of the curve's peak. It is the precision of the tabulated curves."""
    region_volume_sd: float = 0.005
    region_delay_sd: float = 1 / 60
    """Chosen: what the bolus alone leaves open, even without noise."""
    like_curves: float = 0.35
    most_borrowed: float = 5.0
    independent_peers: float = 8.0
    """Tuned. Curves whose shapes differ by less than the first share their model's error. Each says at most the second,
    in log odds, and together they count for no more than the third."""

    # Binding, from the curves
    retained_share: float = 0.5
    mostly_trapped: float = 0.75
    released_share: float = 0.08
    """Of the last frame that is trapped. With FDG it is 0.8 to 0.9 in real brains, and 0.2 to 0.7 in other organs."""
    rising_share: float = 0.9
    """Of its peak. Real PBR28 is as far from equilibrium as FDG can be, but has fallen well below this."""
    trapped_misfit: float = 0.04
    """The trapped model misses real FDG by 1 to 4% more than the reversible one does."""
    bound_dv: float = 2.5
    """Fitted as reversible, FDG has a lower DV wherever it looks settled."""
    sound_error: float = 0.02
    sound_volume: float = 0.3
    hot_quantile: float = 0.8
    most_releasing: float = 0.25
    """Chosen: of the study's late activity."""

    # Voxels
    delay_step: float = 4 / 60
    sampled_delays: int = 3
    """Chosen for speed: voxels share their shapes' curves in steps of delay, and the commonest few are learned from."""
    sharpened: int = 2
    """Tuned on 10 mm foci: so many coordinates of shape are sharpened after pooling."""
    sample_size: int = 3000
    """Chosen: more curves no longer change the prior."""
    bright_share: float = 0.3
    """Tuned: voxels below this share of the typical level are rim, scalp or air, and stay out of the sample."""

    # The learned prior
    prior_strength: float = 30
    """Tuned: the number of voxels that the broad prior counts as."""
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
    slowest_seen: float = 0.7
    tail_handicap: float = 0.4
    """Tuned. A rate times the scan's length below the first cannot be told from a drift of the input. The second
    is the log odds against such a tail, in each step of learning the weights."""
    least_tail: float = 0.1
    """Chosen: a tail that adds less to the observed DV is handicapped in proportion."""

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
    reference_least_scatter: float = 0.0008
    reference_freedom: int = 6
    """Tuned: the reference's errors are common to all curves, so together they count for little more than one."""
    other_input_misfit: float = 3.0
    """Chosen: tissue that misfits this many times the median is fed by another input, and has no say."""
    likely_share: float = 0.3
    blending_width: float = 30.0
    """Tuned: the chosen shape is a blend of the candidates around the most central of the likely ones."""
    smooth_from: float = 4.0
    """The reference's peak has passed by then, and its washout is smooth."""

    # Values and status
    voxel_shape_sd: tuple[float, float] = (0.02, 0.09)
    """Tuned for coverage: a voxel's own shape moves ln DV by the first, and the second times its unobserved share."""
    spill_dv: float = 0.025
    spill_of_blood: float = 1.0
    """Tuned for coverage. Metabolites in the blood and the scalp move a voxel's DV by the first, and its DVR by the
    second times the blood's share of the reference."""
    blood_minutes: float = 0.6
    """That share is this times the reference's efflux rate: 5% blood with twice the parent, over a K1 of 0.17."""
    voxel_k1_sd: float = 0.04
    voxel_k1_noise: float = 3.0
    """Chosen: ln K1 errs by the first, and by the second times the pooled curve's relative noise."""
    trapped_sd: float = 0.02
    trapped_voxel_sd: float = 0.05
    """Tuned for coverage: the error in ln Ki from taking one free compartment, and from pooling."""
    latest_region: float = 50 / 60
    latest_voxel: float = 30 / 60
    """What fills this long after the blood, or after the study's mean curve, is the bladder. Its Ki means nothing."""
    least_signal: float = 2.0
    """Standard deviations above zero."""
    short_scan: float = 25.0
    settled_share: float = 0.9
    """Chosen: a shorter scan cannot rule out a slow term, so only curves that show this much of their DV get one."""
    least_observed_reference: float = 0.4
    """Tuned: without blood, a slower tracer cannot be told from an irreversible one."""
    most_trapped: float = 0.4
    most_trapped_among_trapped: float = 0.02
    surely_trapped: float = 0.8
    """Tuned: the probability of being trapped beyond which a curve gets no DV; the same where most voxels are; and
    the same for a region before slow shapes are penalised."""
    widest_log_sd: float = 0.5
    """Chosen: a DV that is less certain says nothing."""
    unusual_misfit: float = 30.0
    poor_misfit: float = 80.0
    """Chi-squares on seven coordinates: chance gives the first to one voxel in 10,000, and never the second."""
