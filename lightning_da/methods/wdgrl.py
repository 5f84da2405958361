from torch import Tensor, nn

from lightning_da.core import ALL_TASKS, JointBatch, Method, Needs, SharedArguments, Unpack
from lightning_da.losses import gradient_penalty, wasserstein_distance


class WDGRL(Method):
    """Wasserstein distance guided representation learning: a critic measures the shift, and the encoder shrinks it.

    Shen, Qu, Zhang and Yu, "Wasserstein Distance Guided Representation Learning for Domain Adaptation", AAAI 2018.
    <https://arxiv.org/abs/1707.01217>

        the critic descends, n times:  −W + γ · gradient penalty,    W = mean g(f_source) − mean g(f_target)
        encoder and head descend:      L_source + w · W

    W is in the units of the features, so w does not carry over between networks.

    Deviation: the paper uses Adam, and our default optimizer is SGD, as for every method.

    Args:
        distance_weight: w.
        critic_steps: n.
        penalty_weight: γ.
        critic: The hidden layers of g, which must not have BatchNorm.
        critic_lr_scale: The critic's rate as a share of `lr`.
    """

    needs = Needs(tasks=ALL_TASKS, float32_weights=True)
    has_several_updates = True

    def __init__(
        self,
        *,
        distance_weight: float = 0.1,
        critic_steps: int = 5,
        penalty_weight: float = 10.0,
        critic: str | nn.Module = "fc100 relu",
        critic_lr_scale: float = 1.0,
        **kwargs: Unpack[SharedArguments],
    ) -> None:
        super().__init__(**kwargs)
        self.distance_weight = distance_weight
        self.critic_steps = critic_steps
        self.penalty_weight = penalty_weight
        self.critic = self.build_discriminator(critic)
        self.critic_lr_scale = critic_lr_scale

    def lr_scale(self, network: str) -> float:
        return self.critic_lr_scale if network == "critic" else 1.0

    def adapt(self, batch: JointBatch) -> None:
        x_s, y_s, x_t = batch
        f_s, f_t = self.both(self.encoder, x_s, x_t)
        for _ in range(self.critic_steps):
            penalty = self.track("loss/gradient_penalty", gradient_penalty(self.critic, f_s, f_t))
            self.update(self.penalty_weight * penalty - self.distance(f_s.detach(), f_t.detach()), self.critic)
        source = self.source_loss(self.both(self.head, f_s, f_t, only="source")[0], y_s)
        distance = self.track("loss/wasserstein", self.distance(f_s, f_t))
        self.update(source + self.distance_weight * distance, self.encoder, self.head)

    def distance(self, f_s: Tensor, f_t: Tensor) -> Tensor:
        return wasserstein_distance(self.critic(f_s), self.critic(f_t))
