from torch import Tensor, nn

from lightning_da.core import ALL_TASKS, Activations, Method, Needs, SharedArguments, Unpack


class DANN(Method):
    """Domain-adversarial training: make features that a discriminator cannot tell apart.

    Ganin and Lempitsky, "Unsupervised Domain Adaptation by Backpropagation", ICML 2015.
    <https://arxiv.org/abs/1409.7495>

        L = L_source + w · L_domain(D(R_λ(f)))

    R_λ reverses the gradient into the encoder, with λ ramping from 0 to 1; the discriminator D learns at full
    strength throughout. For segmentation, D judges the features of single pixels.

    Deviation: L_domain averages the two domains where the paper adds them, so the paper's form is w = 2.

    Args:
        domain_weight: w.
        discriminator: D itself, or its hidden layers, such as "fc1024 relu drop". Default: as in the paper.
    """

    needs = Needs(tasks=(*ALL_TASKS, "segmentation"))
    uses_target_outputs = False

    def __init__(
        self,
        *,
        domain_weight: float = 1.0,
        discriminator: str | nn.Module | None = None,
        **kwargs: Unpack[SharedArguments],
    ) -> None:
        super().__init__(**kwargs)
        self.domain_weight = domain_weight
        self.discriminator = self.build_discriminator(discriminator)

    def penalty(self, a: Activations) -> Tensor:
        source, target = map(self.task.as_rows, a.features)
        return self.domain_weight * self.adversarial_loss(self.discriminator, source, target, self.ramp)
