from torch import Tensor, nn

from lightning_da.core import Activations, ClassMeans, JointBatch, Method, SharedArguments, Unpack
from lightning_da.errors import UsageError
from lightning_da.losses import domain_loss, entropy, importance_weights
from lightning_da.networks import Snapshot, evaluating, without_dropout
from lightning_da.tasks import hard_labels


class IWAN(Method):
    """Importance weighted adversarial nets, for a target that has only some of the source's classes.

    Zhang, Ding, Li and Ogunbona, "Importance Weighted Adversarial Nets for Partial Domain Adaptation", CVPR 2018.
    <https://arxiv.org/abs/1803.09210>

        L = b · L_domain(D(sg f)) + a · L_domain(D₀(R_λ f); w) + γ · H(p_target),    w ∝ 1 − σ(D(f_source))

    D finds the source samples that resemble no target sample, and w hides them from the adversary D₀. Stage one
    trains on the source. Stage two fixes that encoder and the head, and adapts a copy of the encoder to the target,
    with λ and γ ramping up.

    Deviations: the default λ and γ are stronger than the authors', which `reversal=0.046, entropy_weight=0.0046` gives.
    Theirs ramp almost linearly, over the first 10,000 of 50,000 steps. The paper's network has no BatchNorm. Where
    there is some, the source batch passes through the target's encoder too: the statistics of a few classes would
    distort every feature, and fixed ones let the entropy term drive the whole target into a few classes.

    Args:
        shared_encoder: Use one encoder and one stage, with L_source added to L and a constant γ, as TLlib does.
        pretrain_fraction: The share of the run that stage one takes.
        domain_weight: a. Default: 1, or TLlib's 3 with a shared encoder.
        weigher_weight: b. TLlib's is 4.5.
        reversal: The value that λ ramps to. Default: 0.1, or TLlib's 1 with a shared encoder.
        entropy_weight: γ. The default is TLlib's.
        discriminator: The hidden layers of D and D₀, such as "fc1024 relu drop". Default: as in the paper.
    """

    def __init__(
        self,
        *,
        shared_encoder: bool = False,
        pretrain_fraction: float = 0.5,
        domain_weight: float | None = None,
        weigher_weight: float = 1.0,
        reversal: float | None = None,
        entropy_weight: float = 0.1,
        discriminator: str | nn.Module | None = None,
        **kwargs: Unpack[SharedArguments],
    ) -> None:
        super().__init__(**kwargs)
        if self.source_statistics is not None and not shared_encoder:
            raise UsageError("IWAN's two encoders need joint statistics. Leave batch_norm out.")
        self.domain_weight = (3.0 if shared_encoder else 1.0) if domain_weight is None else domain_weight
        self.reversal = (1.0 if shared_encoder else 0.1) if reversal is None else reversal
        self.weigher_weight = weigher_weight
        self.entropy_weight = entropy_weight
        self.stage_boundaries = () if shared_encoder else (pretrain_fraction,)
        self.source_encoder = None if shared_encoder else Snapshot(self.encoder)
        self.weigher = self.build_discriminator(discriminator)
        self.adversary = self.build_discriminator(discriminator)
        self.mean_weights = ClassMeans(self.num_classes)

    @property
    def class_weights(self) -> dict[str, float]:
        """Each source class's mean weight in recent batches. Classes that the target lacks should be near 0."""
        return dict(zip(self.class_names, self.mean_weights().tolist(), strict=True))

    def begin_stage(self) -> None:
        assert self.source_encoder is not None
        self.source_encoder.take(self.encoder)
        self.updater.reset_optimizer()

    def adapt(self, batch: JointBatch) -> None:
        x_s, y_s, x_t = batch
        if self.source_encoder is None:
            super().adapt(batch)
        elif self.stage == 0:
            self.update(self.source_loss(self.head(self.encoder(x_s)), y_s), self.encoder, self.head)
        else:
            with without_dropout(self.encoder):  # The source's encoder has none, so it would give the target away.
                f_s = self.source_encoder(x_s)
                f_t = self.both(self.encoder, x_s, x_t, only="target").target
            with evaluating(self.head):
                logits_t = self.head(f_t)
            loss = self.alignment(f_s, hard_labels(y_s), f_t) + self.ramp * self.target_entropy(logits_t)
            self.update(loss, self.encoder, self.weigher, self.adversary)

    def penalty(self, a: Activations) -> Tensor:
        alignment = self.alignment(a.features.source, a.source_classes, a.features.target)
        return alignment + self.target_entropy(a.outputs.target)

    def alignment(self, f_s: Tensor, y_s: Tensor, f_t: Tensor) -> Tensor:
        d_s, d_t = self.discriminate(self.weigher, f_s.detach(), f_t.detach(), name="weigher")
        weigher_loss = self.track("loss/weigher", domain_loss(d_s, d_t))
        weights = importance_weights(d_s)
        self.mean_weights.observe(weights, y_s)
        adversary_loss = self.adversarial_loss(self.adversary, f_s, f_t, self.reversal * self.ramp, weights)
        return self.weigher_weight * weigher_loss + self.domain_weight * adversary_loss

    def target_entropy(self, logits_t: Tensor) -> Tensor:
        return self.entropy_weight * self.track("loss/entropy", entropy(logits_t).mean())
