from lightning_da.core import ALL_TASKS, Continued, JointBatch, Needs, Unpack, statistics_averaged
from lightning_da.core.continued import ContinuedArguments
from lightning_da.errors import UsageError
from lightning_da.losses import entropy


class AdaBN(Continued):
    """Adaptive BatchNorm: replace the running statistics by the target's, and change no weight.

    Li, Wang, Shi, Liu and Hou, "Revisiting Batch Normalization for Practical Domain Adaptation", ICLR workshop 2017.
    <https://arxiv.org/abs/1603.04779>

        each BatchNorm layer:  y = γ · (x − μ_target) / σ_target + β

    It has no loss. With a `checkpoint` it needs no source data, and one pass over the target is enough. It assumes that
    the target's classes are about as frequent as the source's.

    Deviation: the statistics are the mean over the target's batches, which leaves out the variance between batches.
    """

    needs = Needs(tasks=(*ALL_TASKS, "segmentation"), batch_norm=True)

    def __init__(self, **kwargs: Unpack[ContinuedArguments]) -> None:
        super().__init__(**kwargs)
        self.refuse_source_statistics()
        if self.terms:
            raise UsageError("AdaBN changes no weight, so terms and target_losses would have no effect. Use Tent.")

    def lr_scale(self, network: str) -> float:
        return 0.0 if self.stage else 1.0

    def adapt_further(self, batch: JointBatch) -> None:
        with statistics_averaged(self.updater.stage_step, self.encoder, self.head):
            _, outputs = self.target_pass(batch.x_target)
        if self.task.name == "multiclass":
            self.track("loss/entropy", entropy(outputs).mean())
        self.update(0 * outputs.float().mean(), self.head)  # It only counts the step.
