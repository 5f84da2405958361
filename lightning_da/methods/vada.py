import math
from typing import Any

from torch import Tensor, nn

from lightning_da.core import JointBatch, Method, Needs, SharedArguments, Unpack
from lightning_da.losses import domain_loss, entropy, kl_divergence
from lightning_da.networks import Snapshot


class VADA(Method):
    """Virtual adversarial domain adaptation: align the features, and keep decision boundaries away from the data.

    Shu, Bui, Narui and Ermon, "A DIRT-T Approach to Unsupervised Domain Adaptation", ICLR 2018.
    <https://arxiv.org/abs/1802.08735>

        D descends L_domain, and then the model descends
        L_source + λ_d · L_confusion + λ_s · V(x_source) + λ_t · (V(x_target) + H(p_target))

    L_confusion is L_domain with the domains swapped, and V the virtual adversarial loss. An exponential average of the
    weights predicts.

    Deviations: D trains on the same batch as the model, and the average forgets faster at first, so that it suits short
    runs.

    Args:
        domain_weight: λ_d.
        source_weight: λ_s.
        target_weight: λ_t.
        radius: The length of V's perturbation. The paper's is 3.5. Default: a tenth of the inputs' length.
        average_decay: The decay of the average.
        discriminator: D itself, or its hidden layers, such as "fc1024 relu drop". Default: as in the paper.
    """

    needs = Needs(float_inputs=True, float32_weights=True)
    has_several_updates = True
    default_batch_norm = "separate"

    def __init__(
        self,
        *,
        domain_weight: float = 0.01,
        source_weight: float = 1.0,
        target_weight: float = 0.01,
        radius: float | None = None,
        average_decay: float = 0.998,
        discriminator: str | nn.Module | None = None,
        **kwargs: Unpack[SharedArguments],
    ) -> None:
        super().__init__(**kwargs)
        self.domain_weight = domain_weight
        self.source_weight = source_weight
        self.target_weight = target_weight
        self.radius = radius
        self.average_decay = average_decay
        width = self.num_features // len(self.models())
        self.discriminators = nn.ModuleList()
        for _ in self.models():
            self.discriminators.append(self.build_discriminator(discriminator, width))
        self.average_encoder = Snapshot(self.encoder)
        self.average_head = Snapshot(self.head)

    def models(self) -> list[tuple[nn.Module, nn.Module]]:
        return [(self.encoder, self.head)]

    def inference_networks(self) -> tuple[nn.Module, nn.Module]:
        return self.average_encoder.network, self.average_head.network

    def adapt(self, batch: JointBatch) -> None:
        loss, _, _ = self.objective(self.encoder, self.head, self.discriminators[0], batch)
        self.descend(loss)

    def objective(
        self, encoder: nn.Module, head: nn.Module, discriminator: nn.Module, batch: JointBatch
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Train the discriminator, and return one model's loss, source features and target logits."""
        x_s, y_s, x_t = batch
        f_s, f_t = self.both(encoder, x_s, x_t)
        logits_s, logits_t = self.both(head, f_s, f_t)
        source = self.source_loss(logits_s, y_s)
        d_s, d_t = self.discriminate(discriminator, f_s.detach(), f_t.detach())
        self.update(self.track("loss/domain", domain_loss(d_s, d_t)), discriminator)

        d_s, d_t = self.discriminate(discriminator, f_s, f_t)
        network = nn.Sequential(encoder, head)
        loss = source + self.domain_weight * domain_loss(d_t, d_s) + self.cluster_loss(network, x_t, logits_t)
        if self.source_weight:
            smoothness = self.track("loss/source_vat", self.smoothness(network, x_s, logits_s, self.radius))
            loss = loss + self.source_weight * smoothness
        return loss, f_s, logits_t

    def cluster_loss(self, network: nn.Module, x_t: Tensor, logits_t: Tensor) -> Tensor:
        smoothness = self.track("loss/target_vat", self.smoothness(network, x_t, logits_t, self.radius))
        return self.target_weight * (smoothness + self.track("loss/entropy", entropy(logits_t).mean()))

    def descend(self, loss: Tensor) -> None:
        self.update(loss, self.encoder, self.head)
        decay = min(self.average_decay, self.global_step / (self.global_step + 9))
        self.average_encoder.follow(self.encoder, decay)
        self.average_head.follow(self.head, decay)


class DIRTT(VADA):
    """DIRT-T: VADA, and then a second stage on the target alone that stays close to a teacher.

    Shu, Bui, Narui and Ermon, "A DIRT-T Approach to Unsupervised Domain Adaptation", ICLR 2018.
    <https://arxiv.org/abs/1802.08735>

        stage two:  L = λ_t · (V(x_target) + H(p_target)) + β · KL(p_teacher ‖ p_target)

    The teacher is a copy of the averaged model, renewed at intervals. Nothing ties this stage to the labels, so the
    entropy of the mean prediction is logged: it falls if classes collapse. As in the authors' code, it has no weight
    decay.

    Deviations: those of VADA, and all terms share one batch.

    Args:
        pretrain_fraction: The share of the run that VADA takes.
        teacher_weight: β.
        teacher_renewals: How often the teacher is renewed. The paper's 5,000 steps of 80,000 make 16.
        decay_stage_two: Keep the optimizer's weight decay in stage two. The loss there is so small that under Adam the
            decay outweighs it, and shrinks the weights.
    """

    def __init__(
        self,
        *,
        pretrain_fraction: float = 0.5,
        teacher_weight: float = 0.01,
        teacher_renewals: int = 16,
        decay_stage_two: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.stage_boundaries = (pretrain_fraction,)
        self.teacher_weight = teacher_weight
        self.teacher_renewals = teacher_renewals
        self.decay_stage_two = decay_stage_two
        self.teacher_encoder = Snapshot(self.encoder)
        self.teacher_head = Snapshot(self.head)

    def begin_stage(self) -> None:
        if self.decay_stage_two:
            return
        # A checkpoint holds the groups' settings, so a resumed run keeps this.
        for group in self.updater.optimizer.param_groups:
            if "weight_decay" in group:
                group["weight_decay"] = 0.0

    def adapt(self, batch: JointBatch) -> None:
        if self.stage == 0:
            return super().adapt(batch)
        if self.updater.stage_step % math.ceil(self.updater.stage_length / self.teacher_renewals) == 0:
            self.teacher_encoder.take(self.average_encoder.network)
            self.teacher_head.take(self.average_head.network)
        x_t = batch.x_target
        network = nn.Sequential(self.encoder, self.head)
        logits = network(x_t)
        self.track("train/diversity", entropy(logits.float().log_softmax(1).logsumexp(0)))
        drift = self.track("loss/teacher", kl_divergence(self.teacher_head(self.teacher_encoder(x_t)), logits))
        return self.descend(self.cluster_loss(network, x_t, logits) + self.teacher_weight * drift)
