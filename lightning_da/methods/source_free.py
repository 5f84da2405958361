from torch import Tensor

from lightning_da.core import ALL_TASKS, Continued, JointBatch, Needs, Unpack, batch_norms, statistics_averaged
from lightning_da.core.continued import ContinuedArguments
from lightning_da.errors import UsageError
from lightning_da.losses import entropy
from lightning_da.networks import without_dropout


class AdaBN(Continued):
    """Adaptive BatchNorm: replace the running statistics by the target's, and change no weight.

    Li, Wang, Shi, Liu and Hou, "Revisiting Batch Normalization for Practical Domain Adaptation", ICLR workshop 2017.

    With a `checkpoint` it needs no source data. The statistics are the mean over all target batches, so one pass over
    the target is enough. It assumes that the target's classes are about as frequent as the source's.
    """

    needs = Needs(tasks=ALL_TASKS, batch_norm=True)

    def __init__(self, **kwargs: Unpack[ContinuedArguments]) -> None:
        super().__init__(**kwargs)
        _refuse_source_statistics(self)
        if self.terms:
            raise UsageError("AdaBN changes no weight, so terms and target_losses would have no effect. Use Tent.")

    def lr_scale(self, network: str) -> float:
        return 0.0 if self.stage else 1.0

    def adapt_further(self, batch: JointBatch) -> None:
        with statistics_averaged(self.updater.stage_step, self.encoder, self.head):
            outputs = _target_outputs(self, batch.x_target)
        if self.task.name == "multiclass":
            self.track("loss/entropy", entropy(outputs).mean())
        self.update(0 * outputs.float().mean(), self.head)  # It only counts the step.


class Tent(Continued):
    """Test-time entropy minimisation: with the target's statistics, train BatchNorm's scales and shifts alone.

    Wang, Shelhamer, Liu, Olshausen and Darrell, "Tent: Fully Test-Time Adaptation by Entropy Minimization", ICLR 2021.

        L = mean H(p_target)

    Deviation: the paper predicts each batch while it adapts. Here `fit` adapts, and predictions then use running
    statistics, so that none depends on its batch or on the order. Small batches and long runs collapse classes.
    """

    needs = Needs(batch_norm=True)

    def __init__(self, **kwargs: Unpack[ContinuedArguments]) -> None:
        super().__init__(**kwargs)
        _refuse_source_statistics(self)

    def adapt_further(self, batch: JointBatch) -> None:
        uncertainty = entropy(_target_outputs(self, batch.x_target)).mean()
        self.update(self.track("loss/entropy", uncertainty), *batch_norms(self.encoder, self.head))


def _refuse_source_statistics(model: Continued) -> None:
    if model.source_statistics is not None:
        raise UsageError(f"{type(model).__name__} keeps the target's statistics alone. Leave batch_norm out.")


def _target_outputs(model: Continued, x_target: Tensor) -> Tensor:
    with without_dropout(model.encoder, model.head):
        return model.head(model.encoder(x_target))
