"""What a method needs beyond one labelled source, and the check of it."""

from typing import NamedTuple

from torch import Tensor, nn

from lightning_da.core.batch import JointBatch
from lightning_da.errors import UsageError
from lightning_da.networks.batch_norm import batch_norms, norm_layers
from lightning_da.networks.inputs import sample_shape


class Needs(NamedTuple):
    """The base class checks these, and the contract tests give each method data and networks that meet them.

    Attributes:
        tasks: The tasks that it can do. Most methods rest on each sample having one class.
        several_sources: Whether it learns from the differences between sources.
        target_labels: Whether it trains on a few labelled target samples.
        images: Whether it works on pixels or feature maps, and so takes neither vectors nor a frozen backbone.
        float_inputs: Whether it changes or rebuilds its inputs, and so takes neither a dict nor token ids.
        batch_norm: Whether it adapts BatchNorm layers.
        norm_layers: Whether it trains the scales and shifts of BatchNorm, LayerNorm or GroupNorm.
        views: Whether it makes weak and strong views, which dicts and token ids need the user's functions for.
        whole_target: Whether it remembers each target sample, and so reads the whole target where it can.
        host: Whether its step reads values on the CPU, and so waits for the device.
        float32_weights: Whether it passes float32 through its networks, which `bf16-true` and `16-true` cannot do.
    """

    tasks: tuple[str, ...] = ("multiclass",)
    several_sources: bool = False
    target_labels: bool = False
    images: bool = False
    float_inputs: bool = False
    batch_norm: bool = False
    float32_weights: bool = False
    norm_layers: bool = False
    views: bool = False
    whole_target: bool = False
    host: bool = False

    def check_task(self, method: str, task: str) -> None:
        if task not in self.tasks:
            others = "DACS, FDA or AdaptSegNet" if task == "segmentation" else "DANN, DAN or CORAL"
            raise UsageError(
                f"{method} cannot do the task {task}, only {', '.join(self.tasks)}. Use a method such as "
                f"{others}. A method of your own lists its tasks with `needs = Needs(tasks=...)`."
            )

    def check_networks(self, method: str, *networks: nn.Module) -> None:
        if self.batch_norm and not any(layer.training for layer in batch_norms(*networks)):
            raise UsageError(f"{method} adapts BatchNorm layers, and this network trains none.")
        if self.norm_layers and not norm_layers(*networks):
            raise UsageError(f"{method} trains BatchNorm, LayerNorm or GroupNorm layers, and this network has none.")

    def check_batch(self, method: str, batch: JointBatch) -> None:
        """The batch's inputs are ready for the encoder."""
        if self.several_sources and batch.source_domain is None:
            raise UsageError(
                f"{method} needs several sources. Give the DataModule a list of them, or pass num_domains and yield "
                "JointBatch with source_domain."
            )
        if self.target_labels and batch.x_labelled is None:
            raise UsageError(f"{method} needs target labels. Give the DataModule labelled_target or labels_per_class.")
        if self.images and len(sample_shape(batch.x_source)) < 2:
            raise UsageError(f"{method} works on images, so it takes no vectors, dicts or frozen backbone.")
        if self.float_inputs and not all(map(_is_float_tensor, batch.inputs().values())):
            raise UsageError(
                f"{method} changes or rebuilds its inputs, so they must be one tensor of floats. With "
                "frozen_backbone=True it works on the backbone's features instead."
            )


def _is_float_tensor(x: object) -> bool:
    return isinstance(x, Tensor) and x.is_floating_point()
