"""Transforms as plain numbers, for storing."""

from tracermap.imaging.registration.resample import Transform

StoredTransform = list[list[list[float]]]


def describe_transform(transform: Transform) -> StoredTransform:
    """As plain numbers: the fixed and free parameters of the rigid part, and then of any B-spline."""
    if transform is None:
        return []
    parts = [transform] if transform.IsLinear() else [transform.GetNthTransform(n) for n in range(2)]
    return [[list(part.GetFixedParameters()), list(part.GetParameters())] for part in parts]


def rebuild_transform(description: StoredTransform) -> Transform:
    if not description:
        return None
    import SimpleITK as sitk

    parts = [sitk.Euler3DTransform(), sitk.BSplineTransform(3)][: len(description)]
    for part, (fixed, free) in zip(parts, description, strict=True):
        part.SetFixedParameters(fixed)
        part.SetParameters(free)
    return parts[0] if len(parts) == 1 else sitk.CompositeTransform(parts)
