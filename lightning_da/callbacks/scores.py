"""Logs the label-free scores at each validation."""

from collections.abc import Mapping
from typing import Any

import torch
import torch.nn.functional as F
from lightning import Callback, LightningModule, Trainer
from torch import Tensor
from torchmetrics import Metric

from lightning_da.core import Method, Outputs
from lightning_da.core.evaluation import loader_name
from lightning_da.errors import UsageError
from lightning_da.metrics import BNM, ClassAMI, DomainScores, InformationMaximization

#: The logged values that can choose a checkpoint without target labels. For each, higher is better.
SELECTION_SCORES = ("source_accuracy", "information_maximization", "bnm", "class_ami", "importance_weighted", "dev")


class LabelFreeScores(Callback):
    """Logs `val/information_maximization`, `val/bnm`, `val/class_ami`, `val/importance_weighted`, `val/dev` and
    `val/a_distance`, for use as a `ModelCheckpoint` monitor with `mode="max"`. The first three need classes.

    It reads the validation loaders called "source" and "target", and never a target label. A LightningModule of your
    own returns a dict from its `validation_step`: the `features`, a classifier's `logits`, and for the source either
    the class indices as `labels` or each sample's loss as `losses`.

    Args:
        max_samples: How many samples of each domain are kept for clustering and for the domain classifier.
    """

    def __init__(self, max_samples: int = 2000) -> None:
        self.max_samples = max_samples

    def on_validation_epoch_start(self, trainer: Trainer, model: LightningModule) -> None:
        self._loader_names: set[str] = set()
        self._domains: DomainScores | None = None
        self._confidence: dict[str, Metric] = {}
        self._class_ami: ClassAMI | None = None

    def on_validation_batch_end(
        self, trainer: Trainer, model: Any, outputs: Any, batch: Any, batch_idx: int, dataloader_idx: int = 0
    ) -> None:
        domain = loader_name(trainer, dataloader_idx)
        self._loader_names.add(domain)
        parts = _of_method(model, Outputs(*outputs)) if isinstance(model, Method) else _of_own(model, outputs, domain)
        features = parts["features"]
        rows = parts.get("rows")
        if self._domains is None:
            self._domains = DomainScores(features.shape[1], self.max_samples).to(features.device)
        if domain == "source":
            self._domains.update(features, parts["losses"], rows)
        elif domain == "target":
            self._domains.update(features, None, rows)
            if "logits" in parts:
                self._count_classes(features, parts["logits"], rows)

    def on_validation_epoch_end(self, trainer: Trainer, model: Any) -> None:
        if "target" not in self._loader_names and self._loader_names - {"source"}:
            raise UsageError(
                'LabelFreeScores found no validation loader called "target". '
                'Pass the loaders as {"source": ..., "target": ...}.'
            )
        if self._domains is None or "target" not in self._loader_names or trainer.sanity_checking:
            return
        scores = {name: metric.compute() for name, metric in self._confidence.items()}
        if self._class_ami is not None:
            scores["class_ami"] = self._class_ami.compute()
        scores |= self._domains.compute()
        model.log_dict({f"val/{name}": value for name, value in scores.items()}, sync_dist=True)

    def _count_classes(self, features: Tensor, logits: Tensor, rows: Tensor | None) -> None:
        if self._class_ami is None:
            num_classes = logits.shape[1]
            self._class_ami = ClassAMI(num_classes, features.shape[1], self.max_samples).to(logits.device)
            self._confidence = {
                "information_maximization": InformationMaximization(num_classes).to(logits.device),
                "bnm": BNM(num_classes).to(logits.device),
            }
        self._class_ami.update(features, logits, rows)
        for metric in self._confidence.values():
            metric.update(logits)


def _of_method(model: Method, outputs: Outputs) -> dict[str, Any]:
    parts = {"features": outputs.features, "rows": outputs.rows}
    if outputs.domain == "source":
        parts["losses"] = model.task.risks(outputs.logits, outputs.labels)
    if model.task.name == "multiclass":
        parts["logits"] = outputs.logits[:, : model.num_classes]
    return parts


def _of_own(model: LightningModule, outputs: Any, domain: str) -> dict[str, Any]:
    parts = dict(outputs) if isinstance(outputs, Mapping) else {}
    if domain == "source" and "losses" not in parts and {"logits", "labels"} <= parts.keys():
        parts["losses"] = F.cross_entropy(parts["logits"].float(), parts["labels"], reduction="none")
    has_vectors = torch.is_tensor(parts.get("features")) and parts["features"].ndim == 2
    if not has_vectors or (domain == "source" and "losses" not in parts):
        raise UsageError(
            f"For LabelFreeScores, {type(model).__name__}.validation_step must return a dict with `features` of shape "
            "(samples, width), a classifier's `logits`, and for the source its `labels` or each sample's `losses`."
        )
    if "logits" in parts and parts["logits"].shape[1:].numel() < 2:
        del parts["logits"]  # One output has no spread over classes.
    return parts
