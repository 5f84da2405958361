"""DataModules that yield joint source and target batches."""

from lightning_da.datamodules.base import DomainDataModule
from lightning_da.datamodules.benchmarks import PACS, ImageCLEF, Office31, OfficeCaltech10, OfficeHome, VisDA2017
from lightning_da.datamodules.digits import Digits
from lightning_da.datamodules.image_folders import ImageFolders
from lightning_da.datamodules.segmentation_folders import SegmentationFolders
from lightning_da.datamodules.tables import Tables

__all__ = [
    "PACS",
    "Digits",
    "DomainDataModule",
    "ImageCLEF",
    "ImageFolders",
    "Office31",
    "OfficeCaltech10",
    "OfficeHome",
    "SegmentationFolders",
    "Tables",
    "VisDA2017",
]
