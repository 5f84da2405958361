import math

from lightning_da.core import JointBatch, Method, Needs, SharedArguments, Unpack
from lightning_da.errors import UsageError
from lightning_da.losses import entropy
from lightning_da.views.mixing import partners, with_low_frequencies_of


class FDA(Method):
    """Fourier domain adaptation: train on source images that have the colours and the lighting of target images.

    Yang and Soatto, "FDA: Fourier Domain Adaptation for Semantic Segmentation", CVPR 2020,
    https://arxiv.org/abs/2004.05498.

        L = L_source(source with the target's low frequencies) + e · mean (h² + 10⁻⁸)²

    h is a target pixel's entropy divided by ln K. Deviations: the spectra are those of the training crops, so at the
    default β a crop below 100 px takes only the other's mean colour. It trains one model, where the paper averages
    three with β = 0.01, 0.05 and 0.09 and then self-trains. The source's loss includes the Dice loss.

    Args:
        beta: β. The amplitudes of up to ⌊β · the shorter side⌋ cycles are swapped.
        entropy_weight: e. At 0 the target does not pass through the network.
    """

    needs = Needs(tasks=("segmentation",), images=True, float_inputs=True)
    default_task = "segmentation"

    def __init__(self, *, beta: float = 0.01, entropy_weight: float = 0.005, **kwargs: Unpack[SharedArguments]) -> None:
        super().__init__(**kwargs)
        if not 0 <= beta <= 0.5 or entropy_weight < 0:
            raise UsageError(f"beta is {beta} and entropy_weight {entropy_weight}. Give 0 to 0.5, and 0 or more.")
        if not entropy_weight and self.source_statistics is not None:
            raise UsageError("With entropy_weight=0 the target has no statistics of its own. Leave batch_norm out.")
        self.beta = beta
        self.entropy_weight = entropy_weight

    def adapt(self, batch: JointBatch) -> None:
        x_s, y_s, x_t = batch
        restyled = with_low_frequencies_of(x_s, partners(x_t, len(x_s)), self.beta).to(x_s.dtype)
        if not self.entropy_weight:
            return self.update(self.source_loss(self.head(self.encoder(restyled)), y_s))
        logits = self.activations(JointBatch(restyled, y_s, x_t)).outputs
        uncertainty = entropy(logits.target.contiguous()) / math.log(self.num_classes)
        penalty = self.track("loss/entropy", (uncertainty.square() + 1e-8).square().mean())
        return self.update(self.source_loss(logits.source, y_s) + self.entropy_weight * penalty)
