from collections.abc import Mapping

from torch import Tensor

from lightning_da.core import Continued, JointBatch, Needs, Unpack
from lightning_da.core.continued import ContinuedArguments
from lightning_da.core.online import adapt_online
from lightning_da.losses import entropy
from lightning_da.networks.batch_norm import norm_layers
from lightning_da.networks.inputs import Inputs
from lightning_da.networks.partial_training import thaw_beside_adapters


class Tent(Continued):
    """Test-time entropy minimisation: train only the scales and shifts of BatchNorm, LayerNorm and GroupNorm.

    Wang, Shelhamer, Liu, Olshausen and Darrell, "Tent: Fully Test-Time Adaptation by Entropy Minimization", ICLR 2021.
    <https://arxiv.org/abs/2006.10726>

        L = mean H(p_target)

    `adapt_and_predict` predicts each batch while it adapts, as the paper does. `fit` only adapts, and predictions then
    use running statistics, so that none depends on its batch or on the order. Small batches and long runs collapse
    classes.
    """

    needs = Needs(tasks=("multiclass", "segmentation"), norm_layers=True)

    def __init__(self, **kwargs: Unpack[ContinuedArguments]) -> None:
        super().__init__(**kwargs)
        self.refuse_source_statistics()

    def adapt_further(self, batch: JointBatch) -> None:
        self.adapt_to(batch.x_target)

    def adapt_and_predict(self, x: Tensor | Mapping[str, Tensor]) -> Tensor:
        """The logits for one batch of a stream, from the pass that then adapts the model. It needs no Trainer."""
        return adapt_online(self, self.adapt_to, x)

    def adapt_to(self, x: Inputs) -> tuple[Tensor, Tensor]:
        """Take one step, and return the features and the logits from before it."""
        layers = norm_layers(self.encoder, self.head)
        thaw_beside_adapters(self.encoder, layers)
        features, logits = self.target_pass(x)
        self.update(self.track("loss/entropy", entropy(logits).mean()), *layers)
        return features, logits
