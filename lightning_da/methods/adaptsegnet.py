from torch import nn

from lightning_da.core import JointBatch, Method, Needs, SharedArguments, Unpack
from lightning_da.errors import UsageError
from lightning_da.losses import domain_loss, inverted_label_loss
from lightning_da.networks.patch_discriminator import patch_discriminator

_LEAST_SIDE = 32


class AdaptSegNet(Method):
    """Adversarial training on the outputs: make the target's masks have the shapes and the layout of the source's.

    Tsai, Hung, Schulter, Sohn, Yang and Chandraker, "Learning to Adapt Structured Output Space for Semantic
    Segmentation", CVPR 2018, https://arxiv.org/abs/1802.10349.

        the network descends  L_source + w · BCE(D(p_target), "source")
        D descends            L_domain(D(p_source), D(p_target))

    p is the map of probabilities, and D is convolutional. Deviations: this is the paper's single-level form. D is a
    quarter as wide, and shares the network's optimizer at 0.3 of its rate. w is ten times the paper's, for runs that
    are a hundredth as long. The source's loss includes the Dice loss.

    Args:
        adversarial_weight: w.
        discriminator: The width of D's first layer, which is 64 in the paper, or a module from a map of probabilities
            to logits.
    """

    needs = Needs(tasks=("segmentation",), images=True, float_inputs=True)
    default_task = "segmentation"
    default_batch_norm = "separate"
    has_several_updates = True

    def __init__(
        self,
        *,
        adversarial_weight: float = 0.01,
        discriminator: int | nn.Module = 16,
        **kwargs: Unpack[SharedArguments],
    ) -> None:
        super().__init__(**kwargs)
        self.adversarial_weight = adversarial_weight
        self.least_side = 1
        if not isinstance(discriminator, nn.Module):
            if not isinstance(discriminator, int) or discriminator < 1:
                raise UsageError(f"discriminator is {discriminator!r}. Give the width of its first layer, or a module.")
            discriminator = patch_discriminator(self.num_classes, discriminator)
            self.least_side = _LEAST_SIDE
        self.discriminator = discriminator

    def lr_scale(self, network: str) -> float:
        return 0.3 if network == "discriminator" else 1.0

    def adapt(self, batch: JointBatch) -> None:
        if min(batch.x_source.shape[2:]) < self.least_side:
            raise UsageError(f"AdaptSegNet's discriminator needs a crop_size of {self.least_side} or more.")
        a = self.activations(batch)
        p_s, p_t = (logits.contiguous().softmax(1) for logits in a.outputs)
        fooling = self.track("loss/adversarial", inverted_label_loss(self.discriminator(p_t)))
        source = self.source_loss(a.outputs.source, a.y_source)
        self.update(source + self.adversarial_weight * fooling, self.encoder, self.head)
        judged = self.discriminate(self.discriminator, p_s.detach(), p_t.detach())
        self.update(self.track("loss/domain", domain_loss(*judged)), self.discriminator)
