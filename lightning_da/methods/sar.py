import math
from collections.abc import Mapping

import torch
from torch import Tensor, nn

from lightning_da import ranks
from lightning_da.core import Continued, JointBatch, Needs, Unpack, statistics_held
from lightning_da.core.continued import ContinuedArguments
from lightning_da.core.online import adapt_online
from lightning_da.errors import UsageError
from lightning_da.losses import entropy
from lightning_da.losses.classification import weighted_mean
from lightning_da.networks.batch_norm import norm_layers
from lightning_da.networks.blocks import backbones_in, blocks
from lightning_da.networks.inputs import Inputs
from lightning_da.networks.partial_training import thaw_beside_adapters


class SAR(Continued):
    """Tent for small or uneven batches: it learns from sure samples only, in flat regions, and undoes a collapse.

    Niu et al., "Towards Stable Test-Time Adaptation in Dynamic Wild World", ICLR 2023.
    <https://arxiv.org/abs/2302.12400>

        L = mean of H(p) over the samples with H(p) < E · ln K, at the weights ρ further up that loss

    It is meant for LayerNorm and GroupNorm. When the running loss falls very low, the weights go back to where they
    started. Deviations: the paper's limit of 0.2 is for 1,000 classes, so here it is scaled by ln K, and is at most a
    tenth of the first loss; and BatchNorm's running statistics follow the target, for predictions after `fit`.

    Args:
        margin: E.
        sharpness_radius: ρ.
        reset_below: The running loss at which the weights go back, or 0 for never. Default: as above.
        fixed_blocks: So many of the backbone's last blocks stay as they are. Default: a quarter, and at most 3.
    """

    start: Tensor
    first_loss: Tensor
    running_loss: Tensor
    needs = Needs(norm_layers=True, host=True)

    def __init__(
        self,
        *,
        margin: float = 0.4,
        sharpness_radius: float = 0.05,
        reset_below: float | None = None,
        fixed_blocks: int | None = None,
        **kwargs: Unpack[ContinuedArguments],
    ) -> None:
        super().__init__(**kwargs)
        self.refuse_source_statistics()
        if margin <= 0 or sharpness_radius < 0 or (fixed_blocks or 0) < 0:
            raise UsageError("margin must be above 0, and sharpness_radius and fixed_blocks at least 0.")
        self.margin = margin * math.log(self.num_classes)
        self.sharpness_radius = sharpness_radius
        self.reset_below = reset_below
        self.fixed_blocks = fixed_blocks
        # The losses are −1 until there is one.
        self.register_buffer("first_loss", torch.tensor(-1.0))
        self.register_buffer("running_loss", torch.tensor(-1.0))
        self.register_buffer("start", nn.utils.parameters_to_vector(self._norm_weights()).detach().clone())

    def begin_stage(self) -> None:
        super().begin_stage()
        self.start.copy_(nn.utils.parameters_to_vector(self._norm_weights()).detach())
        self.first_loss.fill_(-1)
        self.running_loss.fill_(-1)

    def adapt_further(self, batch: JointBatch) -> None:
        self.adapt_to(batch.x_target)

    def adapt_and_predict(self, x: Tensor | Mapping[str, Tensor]) -> Tensor:
        """As Tent's."""
        return adapt_online(self, self.adapt_to, x)

    def adapt_to(self, x: Inputs) -> tuple[Tensor, Tensor]:
        layers = self.adapted_layers()
        thaw_beside_adapters(self.encoder, layers)
        features, logits = self.target_pass(x)
        uncertainty = entropy(logits)
        is_sure = uncertainty < self.margin
        self.climb(weighted_mean(uncertainty, is_sure.float()), self.sharpness_radius, *layers)

        with statistics_held(self.encoder, self.head):
            uncertainty = entropy(self.target_pass(x)[1])
        weights = (is_sure & (uncertainty < self.margin)).float()
        self.track("train/reliable", weights.mean())
        self.update(self.track("loss/entropy", weighted_mean(uncertainty, weights)), *layers)
        self.recover(uncertainty.detach(), weights)
        return features, logits

    def adapted_layers(self) -> list[nn.Module]:
        fixed = set()
        for backbone in backbones_in(self.encoder):
            parts = blocks(backbone)
            count = min(len(parts) // 4, 3) if self.fixed_blocks is None else self.fixed_blocks
            fixed |= {parameter for block in parts[::-1][:count] for parameter in block}
        layers = [layer for layer in norm_layers(self.encoder, self.head) if fixed.isdisjoint(layer.parameters())]
        if not layers:
            raise UsageError("Every norm layer is in the blocks that SAR keeps fixed. Pass fixed_blocks=0.")
        return layers

    @torch.no_grad()
    def recover(self, uncertainty: Tensor, weights: Tensor) -> None:
        """Follow the loss of all ranks' sure samples, and go back to the start if it shows a collapse."""
        sums = torch.stack([(weights * uncertainty).sum(), weights.sum()])
        total, count = (sums if self.updater is self.online_updater else ranks.sum_over_ranks(sums)).tolist()
        if not count:
            return
        loss = total / count
        if self.first_loss < 0:
            self.first_loss.fill_(loss)
        self.running_loss.fill_(loss if self.running_loss < 0 else 0.9 * float(self.running_loss) + 0.1 * loss)
        usual = min(0.2 * math.log(self.num_classes, 1000), float(self.first_loss) / 10)
        if self.running_loss < (usual if self.reset_below is None else self.reset_below):
            parameters = self._norm_weights()
            for parameter, start in zip(parameters, self.start.split([p.numel() for p in parameters]), strict=True):
                parameter.copy_(start.view_as(parameter))
            self.updater.reset_optimizer()
            self.running_loss.fill_(-1)

    def _norm_weights(self) -> list[nn.Parameter]:
        return [parameter for layer in norm_layers(self.encoder, self.head) for parameter in layer.parameters()]
