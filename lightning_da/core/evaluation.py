"""The task's metrics and the user's own, per loader, for validation and test."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import torch
from lightning import Trainer
from lightning.pytorch.utilities import rank_zero_warn
from torch import Tensor
from torchmetrics import Metric, MetricCollection

from lightning_da.core.batch import Outputs
from lightning_da.ranks import gather_objects

if TYPE_CHECKING:
    from lightning_da.core.method import Method


def loader_name(trainer: Trainer, position: int) -> str:
    """A loader's key if the loaders are a dict, its position if they are a list, or nothing if it is alone."""
    loaders = trainer.test_dataloaders if trainer.testing else trainer.val_dataloaders
    loaders = trainer.predict_dataloaders if trainer.predicting else loaders
    if isinstance(loaders, Mapping):
        return str(list(loaders)[position])
    return str(position) if isinstance(loaders, list | tuple) and len(loaders) > 1 else ""


class Evaluation:
    """Logs `<stage>/<loader>_<metric>` for each loader that has labels."""

    def __init__(self, model: "Method", own_metrics: dict[str, Metric] | MetricCollection | None) -> None:
        # Without groups, which would share their states by a comparison that ranks need not agree on.
        self._own_metrics = MetricCollection(dict(own_metrics.items()), compute_groups=False) if own_metrics else None
        self._own_by_domain: dict[str, MetricCollection] = {}
        self._model = model
        self._metrics: dict[str, Metric] = {}
        self._held_out: list[Tensor] = []

    def count(self, outputs: Outputs) -> Outputs:
        domain, _, predictions, labels, _ = outputs
        task = self._model.task
        if domain not in self._metrics:
            self._metrics[domain] = task.metric(predictions.device, self._model.class_names)
        self._metrics[domain].update(predictions, labels)
        if self._own_metrics is not None:
            if domain not in self._own_by_domain:
                self._own_by_domain[domain] = self._own_metrics.clone().to(predictions.device)
            own_predictions, own_labels = task.for_own_metrics(predictions, labels)
            if len(own_labels):
                self._own_by_domain[domain].update(own_predictions, own_labels)
        trainer = self._model.trainer
        if task.calibrates and domain in ("source", "") and trainer.state.fn == "fit" and not trainer.sanity_checking:
            self._held_out.append(torch.stack([predictions, labels]).cpu())
        return outputs

    def finish(self, stage: str) -> None:
        metrics = self._metrics
        own = self._own_by_domain
        self._metrics = {}
        self._own_by_domain = {}
        for domain, metric in metrics.items():
            # Choosing a checkpoint by this number would use target labels, and its name says so.
            oracle = "oracle" if stage == "val" and domain.startswith("target") else ""
            scores = metric.compute()
            if "h_score" in scores and not self._model.predicts_unknown:
                rank_zero_warn(
                    f"The {domain or 'data'} has classes that the source lacks, and {type(self._model).__name__} never "
                    'predicts "unknown", so all their samples count as errors. Use OVANet, UAN or unknown_threshold.'
                )
            if scores and domain in own:
                scores |= own[domain].compute()
            for name, value in scores.items():
                key = "_".join(filter(None, (domain, oracle, name)))
                self._model.log(f"{stage}/{key}", value, prog_bar=name == self._model.task.main_metric, sync_dist=True)
        if self._held_out:
            predictions, labels = torch.cat(gather_objects(torch.cat(self._held_out, dim=1)), dim=1)
            self._model.task.calibrate(predictions, labels)
            self._held_out = []
