"""What a method needs beyond one labelled source, and the check of it."""

from typing import NamedTuple

from torch import nn

from lightning_da.core.batch import JointBatch
from lightning_da.core.batch_norm import batch_norms
from lightning_da.errors import UsageError


class Needs(NamedTuple):
    """The base class checks these, and the contract tests give each method data and networks that meet them.

    Attributes:
        several_sources: Whether it learns from the differences between sources.
        target_labels: Whether it trains on a few labelled target samples.
        images: Whether it works on pixels or feature maps, and so takes neither vectors nor a frozen backbone.
        batch_norm: Whether it adapts BatchNorm layers.
        float32_weights: Whether it passes float32 through its networks, which `bf16-true` and `16-true` cannot do.
    """

    several_sources: bool = False
    target_labels: bool = False
    images: bool = False
    batch_norm: bool = False
    float32_weights: bool = False

    def check_networks(self, method: str, *networks: nn.Module) -> None:
        if self.batch_norm and not any(layer.training for layer in batch_norms(*networks)):
            raise UsageError(f"{method} adapts BatchNorm layers, and this network trains none.")

    def check_batch(self, method: str, batch: JointBatch) -> None:
        """The batch's inputs are ready for the encoder."""
        if self.several_sources and batch.source_domain is None:
            raise UsageError(
                f"{method} needs several sources. Give the DataModule a list of them, or pass num_domains and yield "
                "JointBatch with source_domain."
            )
        if self.target_labels and batch.x_labelled is None:
            raise UsageError(f"{method} needs target labels. Give the DataModule labelled_target or labels_per_class.")
        if self.images and batch.x_source.ndim < 3:
            raise UsageError(f"{method} works on images, so it takes neither vectors nor a frozen backbone.")
