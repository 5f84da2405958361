from typing import Literal

from torch import nn

from lightning_da.core import ALL_TASKS, Continued, JointBatch, Needs, Unpack, batch_norms
from lightning_da.core.continued import ContinuedArguments
from lightning_da.errors import UsageError
from lightning_da.networks import Snapshot, evaluating


class FineTune(Continued):
    """Go on training a model on a few labelled target samples, with guards against overfitting.

        L = L_labelled target + s · L_source + α/2 · ‖θ_encoder − θ_start‖²

    BatchNorm's statistics stay fixed, and the rate is a tenth of the usual. The samples come from the DataModule's
    `labelled_target` or `labels_per_class`.

    The method as a whole has no paper. Its last term is L2-SP, from Li, Grandvalet and Davoine, "Explicit Inductive
    Bias for Transfer Learning with Convolutional Networks", ICML 2018.
    <https://arxiv.org/abs/1802.01483>

    Deviation: the optimizer's weight decay applies to the encoder as well, where the paper's term replaces it.

    Args:
        scope: What is trained: the "head", also BatchNorm's scales and shifts ("norm"), or "all".
        source_weight: s. Above 0 it needs the source.
        anchor_weight: α.
    """

    needs = Needs(tasks=(*ALL_TASKS, "segmentation"), target_labels=True)
    uses_target = False
    default_labelled_weight = 0.0  # They are this method's main term, and have no part in its first stage.

    def __init__(
        self,
        *,
        scope: Literal["head", "norm", "all"] = "all",
        source_weight: float = 0.0,
        anchor_weight: float = 0.01,
        **kwargs: Unpack[ContinuedArguments],
    ) -> None:
        super().__init__(**kwargs)
        if scope not in ("head", "norm", "all"):
            raise UsageError(f"scope is {scope!r}. Choose head, norm or all.")
        if scope == "head" and self.terms:
            raise UsageError("terms and target_losses train the encoder, which scope='head' keeps fixed.")
        self.scope = scope
        self.source_weight = source_weight
        self.anchor_weight = anchor_weight
        self.uses_source = self.uses_source or bool(source_weight)
        self.start = Snapshot(self.encoder)

    def begin_stage(self) -> None:
        super().begin_stage()
        self.start.take(self.encoder)

    def adapt_further(self, batch: JointBatch) -> None:
        assert batch.y_labelled is not None
        network = nn.Sequential(self.encoder, self.head)
        with evaluating(*batch_norms(network)):
            loss = self.track("loss/target_labels", self.task.mean_loss(network(batch.x_labelled), batch.y_labelled))
            if self.source_weight:
                loss = loss + self.source_weight * self.source_loss(network(batch.x_source), batch.y_source)
        pairs = zip(self.encoder.parameters(), self.start.parameters(), strict=True)
        drift = self.track("loss/drift", sum(((now - then).square().sum() for now, then in pairs), loss.new_zeros(())))
        trained = {"head": [], "norm": batch_norms(self.encoder), "all": [self.encoder]}[self.scope]
        self.update(loss + self.anchor_weight / 2 * drift, self.head, *trained)
