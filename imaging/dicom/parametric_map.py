"""A map as a DICOM Parametric Map (PS3.3 A.75), which keeps its values as floats."""

from pathlib import Path

import numpy as np
from pydicom import Dataset, uid

from tracermap.imaging.dicom.write import Volume, decimals, item, new_series, value_mapping
from tracermap.imaging.grid import LPS

_TYPE = ["DERIVED", "PRIMARY", "VOLUME", "QUANTITY"]
_POSITION, _POSITION_GROUP = 0x00200032, 0x00209113


def write_parametric_map(path: Path, volume: Volume, source: Dataset, number: int) -> None:
    title = f"{volume.title} [{volume.units}], parametric map"
    dataset, grid = new_series(source, uid.ParametricMapStorage, "OT", number, title), volume.grid
    # Readers want the slices exactly at right angles, which a scanner's rounded directions are not.
    left, _, right = np.linalg.svd(LPS[:3, :3] @ grid.direction)
    axes, corner = (left @ right).T, LPS[:3, :3] @ grid.affine[:3, 3]
    frames = [
        item(
            FrameContentSequence=[item(DimensionIndexValues=z + 1)],
            PlanePositionSequence=[item(ImagePositionPatient=decimals(corner + z * grid.spacing[0] * axes[2]))],
        )
        for z in range(grid.shape[0])
    ]
    organisation = {"DimensionOrganizationUID": uid.generate_uid()}
    instance = item(ReferencedSOPClassUID=source.SOPClassUID, ReferencedSOPInstanceUID=source.SOPInstanceUID)
    dataset.update(
        item(
            SOPInstanceUID=uid.generate_uid(),
            InstanceNumber=1,
            ImageType=_TYPE,
            ContentDate=dataset.SeriesDate,
            ContentTime=dataset.SeriesTime,
            ContentLabel="MAP",
            ContentDescription="",
            ContentQualification="RESEARCH",
            ManufacturerModelName="tracermap",
            DeviceSerialNumber="0",
            Laterality=None,
            BurnedInAnnotation="NO",
            RecognizableVisualFeatures="NO",
            LossyImageCompression="00",
            PixelPresentation="MONOCHROME",
            PresentationLUTShape="IDENTITY",
            AcquisitionContextSequence=[],
            SourceImageSequence=[instance],
            ReferencedSeriesSequence=[
                item(SeriesInstanceUID=source.SeriesInstanceUID, ReferencedInstanceSequence=[instance])
            ],
            DimensionOrganizationType="3D",
            DimensionOrganizationSequence=[item(**organisation)],
            DimensionIndexSequence=[
                item(**organisation, DimensionIndexPointer=_POSITION, FunctionalGroupPointer=_POSITION_GROUP)
            ],
            SharedFunctionalGroupsSequence=[_shared_groups(volume, decimals(axes[:2]))],
            PerFrameFunctionalGroupsSequence=frames,
            NumberOfFrames=grid.shape[0],
            Rows=grid.shape[1],
            Columns=grid.shape[2],
            BitsAllocated=32,
            FloatPixelData=np.asarray(volume.values, "<f4").tobytes(),
        )
    )
    dataset.save_as(path, enforce_file_format=True)


def _shared_groups(volume: Volume, orientation: list[str]) -> Dataset:
    thickness, *pixel = decimals(volume.grid.spacing)
    centre, width = decimals([np.mean(volume.window), np.ptp(volume.window)])
    finite, mapping = volume.values[np.isfinite(volume.values)], value_mapping(volume)
    mapping.DoubleFloatRealWorldValueFirstValueMapped = float(finite.min(initial=0))
    mapping.DoubleFloatRealWorldValueLastValueMapped = float(finite.max(initial=1))
    return item(
        PlaneOrientationSequence=[item(ImageOrientationPatient=orientation)],
        PixelMeasuresSequence=[item(SliceThickness=thickness, SpacingBetweenSlices=thickness, PixelSpacing=pixel)],
        FrameVOILUTSequence=[item(WindowCenter=centre, WindowWidth=width, VOILUTFunction="LINEAR_EXACT")],
        PixelValueTransformationSequence=[item(RescaleIntercept=0, RescaleSlope=1, RescaleType="US")],
        ParametricMapFrameTypeSequence=[item(FrameType=_TYPE)],
        RealWorldValueMappingSequence=[mapping],
    )
