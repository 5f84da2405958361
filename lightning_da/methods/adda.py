from torch import nn

from lightning_da.core import ALL_TASKS, JointBatch, Method, Needs, SharedArguments, Unpack
from lightning_da.errors import UsageError
from lightning_da.losses import domain_loss, inverted_label_loss
from lightning_da.networks import Snapshot, evaluating


class ADDA(Method):
    """Adversarial discriminative adaptation: train on the source, then teach a copy of the encoder to imitate it.

    Tzeng, Hoffman, Saenko and Darrell, "Adversarial Discriminative Domain Adaptation", CVPR 2017.
    <https://arxiv.org/abs/1702.05464>

        stage two:  D descends                     L_domain(D(f_source), D(f_target))
                    the target's encoder descends  −mean log σ(D(f_target))

    The source's encoder and the head are fixed in stage two. Nothing ties the target's encoder to the labels, so a
    long or fast second stage loses accuracy.

    Deviations: both encoders run in eval mode in stage two, and the target's encoder has a lower rate by default. In
    the authors' code D sees the logits, and the target's head adapts too.

    Args:
        pretrain_fraction: The share of the run that stage one takes.
        adapt_lr_scale: The rate of the target's encoder in stage two, as a share of its rate in stage one. The
            default is ours. The authors' digit runs have 0.2, and TLlib has 1.
        discriminator: D itself, or its hidden layers, such as "fc1024 relu drop". Default: as in the paper.
    """

    needs = Needs(tasks=ALL_TASKS)
    has_several_updates = True

    def __init__(
        self,
        *,
        pretrain_fraction: float = 0.5,
        adapt_lr_scale: float = 0.02,
        discriminator: str | nn.Module | None = None,
        **kwargs: Unpack[SharedArguments],
    ) -> None:
        super().__init__(**kwargs)
        if self.source_statistics is not None:
            raise UsageError("ADDA's two encoders keep the source's statistics. Leave batch_norm out.")
        self.stage_boundaries = (pretrain_fraction,)
        self.adapt_lr_scale = adapt_lr_scale
        self.source_encoder = Snapshot(self.encoder)
        self.discriminator = self.build_discriminator(discriminator)

    def begin_stage(self) -> None:
        self.source_encoder.take(self.encoder)
        self.updater.reset_optimizer()

    def lr_scale(self, network: str) -> float:
        slowed = self.stage == 1 and network in ("backbone", "encoder")
        return self.adapt_lr_scale if slowed else 1.0

    def adapt(self, batch: JointBatch) -> None:
        x_s, y_s, x_t = batch
        if self.stage == 0:
            return self.update(self.source_loss(self.head(self.encoder(x_s)), y_s), self.encoder, self.head)
        with evaluating(self.encoder):  # Or dropout and batch statistics would give the target away.
            f_s = self.source_encoder(x_s)
            f_t = self.encoder(x_t)
        d_s, d_t = self.discriminate(self.discriminator, f_s, f_t.detach())
        self.update(self.track("loss/domain", domain_loss(d_s, d_t)), self.discriminator)
        _, d_t = self.discriminate(self.discriminator, f_s, f_t)
        return self.update(self.track("loss/confusion", inverted_label_loss(d_t)), self.encoder)
