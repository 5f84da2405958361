from typing import Any

from lightning_da.core import JointBatch, Method


class DANN(Method):
    """Domain-adversarial training: make features that a discriminator cannot tell apart.

    Ganin and Lempitsky, "Unsupervised Domain Adaptation by Backpropagation", ICML 2015.

        L = L_source + w · L_domain(D(R_λ(f)))

    R_λ reverses the gradient into the encoder, with λ ramping from 0 to 1; the discriminator D learns at full
    strength throughout. L_domain averages the two domains where the paper adds them, so the paper's form is w = 2.

    Args:
        domain_weight: w.
        discriminator: D's hidden layers, such as "fc1024 relu drop". Default: as in the paper.
    """

    def __init__(self, *, domain_weight: float = 1.0, discriminator: str | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.domain_weight = domain_weight
        self.discriminator = self.build_discriminator(discriminator)

    def adapt(self, batch: JointBatch) -> None:
        x_s, y_s, x_t = batch
        f_s, f_t = self.both(self.encoder, x_s, x_t)
        logits_s, _ = self.both(self.head, f_s, f_t, only="source")
        source = self.source_loss(logits_s, y_s)
        self.update(source + self.domain_weight * self.adversarial_loss(self.discriminator, f_s, f_t, self.ramp))
