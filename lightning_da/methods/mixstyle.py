from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn

from lightning_da.core import ALL_TASKS, JointBatch, Method, Needs, SharedArguments, Unpack
from lightning_da.errors import UsageError, some
from lightning_da.networks import early_stages, mix_styles


class MixStyle(Method):
    """Blend the channel statistics of random pairs of samples in early layers, which makes up new styles.

    Zhou, Yang, Qiao and Xiang, "Domain Generalization with MixStyle", ICLR 2021.
    <https://arxiv.org/abs/2104.02008>

        z ← (a · σ + (1 − a) · σ′) · (z − μ) / σ + a · μ + (1 − a) · μ′;    L = L_source

    μ and σ are each channel's mean and deviation in a sample's feature map z, μ′ and σ′ are another sample's, and a is
    the sample's own share. It needs no target, and is meant for batches that mix several sources.

    Deviation: pairs are always random. The paper also has a form that pairs samples of different sources.

    Args:
        mix_after: The names of the backbone's layers whose outputs are mixed. Default: a ResNet's first two stages, or
            another network's first two convolutions but never its last.
        probability: The chance that a layer mixes in a step.
        concentration: A sample's own share is drawn from a Beta distribution with both parameters at this value.
    """

    needs = Needs(tasks=ALL_TASKS, images=True)
    uses_target = False

    def __init__(
        self,
        *,
        mix_after: Sequence[str] | None = None,
        probability: float = 0.5,
        concentration: float = 0.1,
        **kwargs: Unpack[SharedArguments],
    ) -> None:
        super().__init__(**kwargs)
        backbone = getattr(self.encoder, "backbone", nn.Identity())
        self.mix_after = list(mix_after or early_stages(backbone))
        names = [name for name, _ in backbone.named_modules() if name]
        if not self.mix_after or not set(self.mix_after) <= set(names):
            raise UsageError(
                "MixStyle needs a convolutional backbone that is not frozen, and mix_after must name its layers "
                f"({some(names)})."
            )
        self.probability = probability
        self.own_share = torch.distributions.Beta(concentration, concentration)

    def adapt(self, batch: JointBatch) -> None:
        with ExitStack() as hooks:
            for name in self.mix_after:
                hooks.enter_context(self.encoder.get_submodule(f"backbone.{name}").register_forward_hook(self.mixed))
            logits = self.head(self.encoder(batch.x_source))
        self.update(self.source_loss(logits, batch.y_source))

    def mixed(self, layer: nn.Module, inputs: Any, maps: Tensor) -> Tensor:
        if torch.rand(()) >= self.probability:
            return maps
        return mix_styles(maps, torch.randperm(len(maps)), self.own_share.sample((len(maps),)))
