from typing import Literal

import torch
from torch import Tensor, nn

from lightning_da.core import ALL_TASKS, JointBatch, Method, Needs, SharedArguments, Unpack
from lightning_da.errors import UsageError
from lightning_da.losses import difference_loss, mmd, reconstruction_loss
from lightning_da.networks import decoder, private_encoder

_BANDWIDTHS = [
    2 * s for s in (1e-6, 1e-5, 1e-4, 1e-3, 0.01, 0.1, 1, 5, 10, 15, 20, 25, 30, 35, 100, 1e3, 1e4, 1e5, 1e6)
]


class DSN(Method):
    """Domain separation networks: each domain gets a private code for what is its own, and the shared code is aligned.

    Bousmalis, Trigeorgis, Silberman, Krishnan and Erhan, "Domain Separation Networks", NeurIPS 2016.
    <https://arxiv.org/abs/1608.06019>

        L = L_source + α · L_reconstruction(x, decoder(f + r)) + β · L_difference(f, r) + γ · L_similarity(f)

    f is the shared encoder's code and r the private one's. As in the authors' code, L_difference centres and
    normalises both. L_reconstruction is a mean over samples, so their α of 0.01 at batch 32 is the default 0.64.

    Deviations: the last three terms start after a share of the run, not after 10,000 steps. Images over 32 px are
    rebuilt at 32 px and scaled up, and any other input is treated as a vector. The private encoders pool before
    BatchNorm, which is quicker. On `dann_mnist`, f is the convolutions' output. The authors' f is a dense layer after
    them, which `bottleneck="fc100 relu", head="fc100 relu"` gives.

    Args:
        similarity: A discriminator behind a constant gradient reversal, or MMD² under 19 fixed kernels.
        reconstruction_weight: α.
        difference_weight: β.
        domain_weight: γ.
        warmup_fraction: The share of the run that trains on L_source alone.
        discriminator: D itself, or its hidden layers, such as "fc1024 relu drop". Default: as in the paper.
    """

    needs = Needs(tasks=ALL_TASKS, float_inputs=True)
    default_batch_norm = "separate"

    def __init__(
        self,
        *,
        similarity: Literal["dann", "mmd"] = "dann",
        reconstruction_weight: float = 0.64,
        difference_weight: float = 0.075,
        domain_weight: float = 0.25,
        warmup_fraction: float = 0.1,
        discriminator: str | nn.Module | None = None,
        **kwargs: Unpack[SharedArguments],
    ) -> None:
        if similarity not in ("dann", "mmd"):
            raise UsageError(f"similarity is {similarity!r}. Choose dann or mmd.")
        super().__init__(**kwargs)
        self.domain_weight = domain_weight
        self.reconstruction_weight = reconstruction_weight
        self.difference_weight = difference_weight
        self.similarity = similarity
        self.warmup_fraction = warmup_fraction
        if similarity == "dann":
            self.discriminator = self.build_discriminator(discriminator)

    def build_for_inputs(self, shape: tuple[int, ...]) -> None:
        self.private = nn.ModuleDict({side: private_encoder(shape, self.num_features) for side in ("source", "target")})
        self.decoder = decoder(shape, self.num_features)
        for network in (self.private, self.decoder):
            nn.utils.convert_conv2d_weight_memory_format(network, torch.channels_last)

    def adapt(self, batch: JointBatch) -> None:
        x_s, y_s, x_t = batch
        if x_s.shape[1:] != x_t.shape[1:]:
            raise UsageError(f"DSN has one decoder, but the samples' shapes are {x_s.shape[1:]} and {x_t.shape[1:]}.")
        f_s, f_t = self.both(self.encoder, x_s, x_t)
        source = self.source_loss(self.both(self.head, f_s, f_t, only="source")[0], y_s)
        if self.progress < self.warmup_fraction:
            return self.update(source, self.encoder, self.head)

        r_s = self.private["source"](x_s)
        r_t = self.private["target"](x_t)
        rebuilt_s, rebuilt_t = self.decoder(torch.cat([f_s + r_s, f_t + r_t])).split([len(x_s), len(x_t)])
        reconstruction = reconstruction_loss(x_s, rebuilt_s) + reconstruction_loss(x_t, rebuilt_t)
        difference = difference_loss(*self.pooled(f_s, r_s)) + difference_loss(*self.pooled(f_t, r_t))
        return self.update(
            source
            + self.reconstruction_weight * self.track("loss/reconstruction", reconstruction)
            + self.difference_weight * self.track("loss/difference", difference)
            + self.domain_weight * self.similarity_loss(f_s, f_t)
        )

    def reconstructions(self, x: Tensor, domain: str) -> dict[str, Tensor]:
        """What the decoder makes of both codes, and of each alone, for inputs that are ready for the encoder."""
        shared = self.encoder(x)
        private = self.private[domain](x)
        codes = {"shared + private": shared + private, "shared": shared, "private": private}
        return {name: self.decoder(code) for name, code in codes.items()}

    def similarity_loss(self, f_s: Tensor, f_t: Tensor) -> Tensor:
        if self.similarity == "dann":
            return self.adversarial_loss(self.discriminator, f_s, f_t, reversal=1.0)
        f_s, f_t = self.pooled(f_s, f_t)
        return self.track("loss/mmd", mmd(f_s, f_t, bandwidths=_BANDWIDTHS))
