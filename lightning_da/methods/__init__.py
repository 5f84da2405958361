"""One file per paper."""

from lightning_da.methods.dann import DANN
from lightning_da.methods.dsan import DSAN
from lightning_da.methods.iwan import IWAN
from lightning_da.methods.mcd import MCD
from lightning_da.methods.source_only import SourceOnly

__all__ = ["DANN", "DSAN", "IWAN", "MCD", "SourceOnly"]
