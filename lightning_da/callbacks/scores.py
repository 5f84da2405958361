"""Logs the label-free scores at each validation."""

from typing import Any

import torch.nn.functional as F
from lightning import Callback, LightningModule, Trainer

from lightning_da.core import Method, Outputs
from lightning_da.errors import UsageError
from lightning_da.metrics import BNM, ClassAMI, DomainScores, InformationMaximization

#: The logged values that can choose a checkpoint without target labels. For each, higher is better.
SELECTION_SCORES = ("source_accuracy", "information_maximization", "bnm", "class_ami", "importance_weighted", "dev")


class LabelFreeScores(Callback):
    """Logs `val/information_maximization`, `val/bnm`, `val/class_ami`, `val/importance_weighted`, `val/dev` and
    `val/a_distance`, for use as a `ModelCheckpoint` monitor with `mode="max"`.

    It reads the validation loaders called "source" and "target", and never a target label.

    Args:
        max_samples: How many samples of each domain are kept for clustering and for the domain classifier.
    """

    def __init__(self, max_samples: int = 2000) -> None:
        self.max_samples = max_samples

    def on_validation_epoch_start(self, trainer: Trainer, model: LightningModule) -> None:
        if not isinstance(model, Method):
            raise UsageError(
                f"LabelFreeScores reads the outputs of a lightning_da method, and {type(model).__name__} is none. "
                "Update the metrics of lightning_da.metrics in its validation_step instead."
            )
        self._loader_names: set[str] = set()
        self._confidence = {
            "information_maximization": InformationMaximization(model.num_classes).to(model.device),
            "bnm": BNM(model.num_classes).to(model.device),
        }
        self._class_ami = ClassAMI(model.num_classes, model.num_features, self.max_samples).to(model.device)
        self._domains = DomainScores(model.num_features, self.max_samples).to(model.device)

    def on_validation_batch_end(self, trainer: Trainer, model: Any, outputs: Any, *args: Any, **kwargs: Any) -> None:
        domain, features, logits, labels, rows = Outputs(*outputs)
        self._loader_names.add(domain)
        logits = logits[:, : model.num_classes]
        if domain == "source":
            self._domains.update(features, F.cross_entropy(logits, labels, reduction="none"), rows)
        elif domain == "target":
            self._domains.update(features, None, rows)
            self._class_ami.update(features, logits, rows)
            for metric in self._confidence.values():
                metric.update(logits)

    def on_validation_epoch_end(self, trainer: Trainer, model: Any) -> None:
        if "target" not in self._loader_names and self._loader_names - {"source"}:
            raise UsageError(
                'LabelFreeScores found no validation loader called "target". '
                'Pass the loaders as {"source": ..., "target": ...}.'
            )
        if self._class_ami.update_called and not trainer.sanity_checking:
            scores = {name: metric.compute() for name, metric in self._confidence.items()}
            scores |= {"class_ami": self._class_ami.compute(), **self._domains.compute()}
            model.log_dict({f"val/{name}": value for name, value in scores.items()}, sync_dist=True)
