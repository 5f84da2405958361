"""The terms that join any method: losses on the target's predictions, and on its few labels."""

from typing import TYPE_CHECKING

from torch import Tensor, nn

from lightning_da import losses
from lightning_da.core.batch import JointBatch
from lightning_da.core.batch_norm import statistics_held

if TYPE_CHECKING:
    from lightning_da.core.method import Method

TARGET_LOSSES = ("entropy", "mcc", "vat")


def extra_terms(model: "Method", batch: JointBatch) -> list[Tensor]:
    """Each weighted term. Their passes leave BatchNorm's running statistics alone."""
    network = nn.Sequential(model.encoder, model.head)

    def predict(x: Tensor) -> Tensor:
        return model.both(network, batch.x_source, x, only="target").target

    terms = []
    with statistics_held(network):
        if model.target_losses:
            logits = predict(batch.x_target)
        for name, weight in model.target_losses.items():
            if name == "entropy":
                loss = losses.entropy(logits).mean()
            elif name == "mcc":
                loss = losses.class_confusion(model.pooled(logits)[0])
            else:
                loss = model.smoothness(predict, batch.x_target, logits)
            terms.append(weight * model.track(f"loss/target_{name}", loss))
        if model.labelled_weight and batch.x_labelled is not None and batch.y_labelled is not None:
            loss = model.labelled_loss.mean(predict(batch.x_labelled), batch.y_labelled)
            terms.append(model.labelled_weight * model.track("loss/target_labels", loss))
    return terms
