"""Accuracy and the user's own metrics per loader, for validation and test."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from lightning.pytorch.utilities import rank_zero_warn
from torchmetrics import Metric, MetricCollection

from lightning_da.core.batch import Outputs
from lightning_da.metrics import Accuracies

if TYPE_CHECKING:
    from lightning_da.core.method import Method


class Evaluation:
    """Counts correct predictions, and logs `<stage>/<loader>_accuracy` for each loader that has labels."""

    def __init__(self, model: "Method", own_metrics: dict[str, Metric] | MetricCollection | None) -> None:
        # Without groups, which would share their states by a comparison that ranks need not agree on.
        self._own_metrics = MetricCollection(dict(own_metrics.items()), compute_groups=False) if own_metrics else None
        self._own_by_domain: dict[str, MetricCollection] = {}
        self._model = model
        self._accuracies: dict[str, Accuracies] = {}

    def loader_name(self, position: int) -> str:
        """A loader's key if the loaders are a dict, its position if they are a list, or nothing if it is alone."""
        trainer = self._model.trainer
        loaders = trainer.test_dataloaders if trainer.testing else trainer.val_dataloaders
        loaders = trainer.predict_dataloaders if trainer.predicting else loaders
        if isinstance(loaders, Mapping):
            return str(list(loaders)[position])
        return str(position) if isinstance(loaders, list | tuple) and len(loaders) > 1 else ""

    def count(self, outputs: Outputs) -> Outputs:
        if outputs.domain not in self._accuracies:
            self._accuracies[outputs.domain] = Accuracies(self._model.num_classes).to(outputs.logits.device)
        self._accuracies[outputs.domain].update(outputs.logits, outputs.labels)
        if self._own_metrics is not None:
            if outputs.domain not in self._own_by_domain:
                self._own_by_domain[outputs.domain] = self._own_metrics.clone().to(outputs.logits.device)
            is_known = (outputs.labels >= 0) & (outputs.labels < self._model.num_classes)
            if is_known.any():
                logits = outputs.logits[is_known, : self._model.num_classes]
                self._own_by_domain[outputs.domain].update(logits, outputs.labels[is_known])
        return outputs

    def log(self, stage: str) -> None:
        accuracies = self._accuracies
        own = self._own_by_domain
        self._accuracies = {}
        self._own_by_domain = {}
        for domain, metric in accuracies.items():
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
                self._model.log(f"{stage}/{key}", value, prog_bar=name == "accuracy", sync_dist=True)
