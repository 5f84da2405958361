"""Corrects a trained model's predictions for the target's class frequencies."""

from collections.abc import Iterable
from typing import Any, Literal

import torch
from lightning import Callback, Trainer
from lightning.fabric.utilities import move_data_to_device
from lightning.pytorch.utilities import rank_zero_info
from torch import Tensor

from lightning_da.core import Method
from lightning_da.errors import UsageError, some
from lightning_da.networks import evaluating
from lightning_da.ranks import gather_objects


class LabelShift(Callback):
    """Before `test` and `predict`, estimates the target's class frequencies and corrects the model for them.

    It needs the held-out source, and assumes that the samples of a class look alike in both domains. The model keeps
    the correction, in checkpoints too.

    Args:
        estimator: "em" on calibrated outputs, or "bbse".
    """

    def __init__(self, estimator: Literal["em", "bbse"] = "em") -> None:
        if estimator not in ("em", "bbse"):
            raise UsageError(f"estimator is {estimator!r}. Choose em or bbse.")
        self.estimator = estimator
        #: The latest estimate, by class name.
        self.frequencies: dict[str, float] = {}

    def setup(self, trainer: Trainer, model: Method, stage: str) -> None:
        if model.task.name != "multiclass":
            raise UsageError(f"LabelShift needs one class for each sample, and the task is {model.task.name}.")

    def on_test_start(self, trainer: Trainer, model: Method) -> None:
        from lightning_da.shallow import bbse, calibrated_em  # Imports scikit-learn, which is slow.

        data = getattr(trainer, "datamodule", None)
        held_out = data.val_dataloader() if data else None
        if data is None or not isinstance(held_out, dict) or "source" not in held_out:
            raise UsageError("LabelShift needs held-out source samples. Give the DataModule the model's source too.")
        model.correction = None
        source, labels = _logits(trainer, model, held_out["source"], "source")
        target, _ = _logits(trainer, model, data.predict_dataloader(), "target")
        estimate = (calibrated_em if self.estimator == "em" else bbse)(source.numpy(), labels.numpy(), target.numpy())
        model.correct_logits(estimate.scale, torch.from_numpy(estimate.offsets))
        self.frequencies = dict(zip(model.class_names, estimate.frequencies.tolist(), strict=True))
        largest = sorted(self.frequencies.items(), key=lambda item: -item[1])
        rank_zero_info(f"Estimated class frequencies: {some([f'{name} {share:.1%}' for name, share in largest], 12)}")

    def on_predict_start(self, trainer: Trainer, model: Method) -> None:
        self.on_test_start(trainer, model)


def _logits(trainer: Trainer, model: Method, loader: Iterable[Any], domain: str) -> tuple[Tensor, Tensor]:
    own = []
    with torch.no_grad(), evaluating(model), trainer.precision_plugin.forward_context():
        for batch in loader:
            outputs = model.outputs(move_data_to_device(batch, model.device), domain)
            own.append((outputs.logits[:, : model.num_classes].cpu(), outputs.labels.cpu()))
    logits, labels = zip(*(pair for rank in gather_objects(own) for pair in rank), strict=True)
    return torch.cat(logits), torch.cat(labels)
