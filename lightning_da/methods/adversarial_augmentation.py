import torch
from torch import Tensor

from lightning_da.core import JointBatch, Method, Needs, SharedArguments, Unpack
from lightning_da.errors import UsageError
from lightning_da.losses import hardened_inputs
from lightning_da.losses.lengths import typical_length
from lightning_da.networks import evaluating


class AdversarialAugmentation(Method):
    """Adversarial data augmentation: also train on inputs that are harder, yet have nearly the same features.

    Volpi, Namkoong, Sener, Duchi, Murino and Savarese, "Generalizing to Unseen Domains via Adversarial Data
    Augmentation", NeurIPS 2018.
    <https://arxiv.org/abs/1805.12018>

        x′ ascends  log((1 − p_y) / p_y) − γ · ‖f(x′) − f(x)‖² / d,  and joins a pool;    L = L_source(batch and pool)

    It needs no target, and only helps with a target that is near the source. `train/input_change` logs how far the
    median sample moves, as a share of the inputs' length.

    Deviations: the authors add whole hardened copies of the data early in the run, while the loss is still large. Here
    the pool is a ring of fixed size, which takes in one batch at intervals throughout, so that it fits in a checkpoint.
    Half of each such batch comes from the pool itself. Their cross-entropy has next to no gradient later in a run, so
    x′ ascends the log odds against its label instead, in steps of a fixed length. f is the encoder's output, where
    theirs is the last hidden layer.

    Args:
        distance_weight: γ.
        ascent_steps: How many steps harden a sample.
        step_length: The length of each, as a share of the inputs' length. Default: 0.002.
        ascent_rate: Take the authors' steps instead, which are this factor times the gradient with the cross-entropy.
            It is per sample, so their 1 at batch 32 is 1/32 for pixels in [0, 1], and 1/8 for pixels in [−1, 1].
        interval: The number of training steps between two additions to the pool.
        pool_size: The samples that it holds.
    """

    needs = Needs(float_inputs=True, float32_weights=True)
    uses_target = False
    pool_x: Tensor
    pool_y: Tensor
    written: Tensor

    def __init__(
        self,
        *,
        distance_weight: float = 1.0,
        ascent_steps: int = 15,
        step_length: float | None = None,
        ascent_rate: float | None = None,
        interval: int = 5,
        pool_size: int = 512,
        **kwargs: Unpack[SharedArguments],
    ) -> None:
        if step_length is not None and ascent_rate is not None:
            raise UsageError("step_length and ascent_rate each set the size of a step. Give only one of them.")
        super().__init__(**kwargs)
        self.distance_weight = distance_weight
        self.ascent_steps = ascent_steps
        self.step_length = 0.002 if step_length is None else step_length
        self.ascent_rate = ascent_rate
        self.interval = interval
        self.pool_size = pool_size

    def build_for_inputs(self, shape: tuple[int, ...]) -> None:
        self.register_buffer("pool_x", torch.zeros(self.pool_size, *shape))
        self.register_buffer("pool_y", torch.zeros(self.pool_size, dtype=torch.long))
        self.register_buffer("written", torch.tensor(0))

    def adapt(self, batch: JointBatch) -> None:
        x, y, _ = batch
        if y.ndim > 1:
            raise UsageError("AdversarialAugmentation keeps class indices in its pool, so it takes no soft labels.")
        count = len(x)
        if self.updater.stage_step:
            rows = (torch.rand_like(y, dtype=torch.float32) * self.written.clamp(max=self.pool_size)).long()
            x = torch.cat([x, self.pool_x[rows]])
            y = torch.cat([y, self.pool_y[rows]])
        self.update(self.source_loss(self.head(self.encoder(x)), y))
        if self.updater.stage_step % self.interval == 0:
            self.add_hardened(x[:: len(x) // count], y[:: len(x) // count])

    def add_hardened(self, x: Tensor, y: Tensor) -> None:
        normalize = self.ascent_rate is None
        rate = self.step_length if self.ascent_rate is None else self.ascent_rate
        with evaluating(self.encoder, self.head):
            hard = hardened_inputs(
                self.encoder, self.head, x, y, self.ascent_steps, rate, self.distance_weight, normalize
            )
        change = (hard - x).flatten(1).norm(dim=1).median()
        self.track("train/input_change", change / typical_length(x.float()).clamp(min=1e-12))
        x, y = (rows[: self.pool_size] for rows in self.pooled(hard, y, always=True))
        slots = (self.written + torch.ones_like(y).cumsum(0) - 1) % self.pool_size
        self.pool_x[slots] = x
        self.pool_y[slots] = y
        self.written += len(y)
