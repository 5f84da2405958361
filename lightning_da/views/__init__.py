"""Random views of a batch, made on its device from torch's generator, for self-training and augmentation."""

from lightning_da.views.choice import Views, masked

__all__ = ["Views", "masked"]
