"""Accuracy per loader, for validation and test."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from lightning.pytorch.utilities import rank_zero_warn

from lightning_da.core.batch import Outputs
from lightning_da.metrics import Accuracies

if TYPE_CHECKING:
    from lightning_da.core.method import Method


class Evaluation:
    """Counts correct predictions, and logs `<stage>/<loader>_accuracy` for each loader that has labels."""

    def __init__(self, model: "Method") -> None:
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
        return outputs

    def log(self, stage: str) -> None:
        accuracies, self._accuracies = self._accuracies, {}
        for domain, metric in accuracies.items():
            # Choosing a checkpoint by this number would use target labels, and its name says so.
            oracle = "oracle" if stage == "val" and domain.startswith("target") else ""
            scores = metric.compute()
            if "h_score" in scores and not self._model.predicts_unknown:
                rank_zero_warn(
                    f"The {domain or 'data'} has classes that the source lacks, and {type(self._model).__name__} never "
                    'predicts "unknown", so all their samples count as errors. Use OVANet, UAN or unknown_threshold.'
                )
            for name, value in scores.items():
                key = "_".join(filter(None, (domain, oracle, name)))
                self._model.log(f"{stage}/{key}", value, prog_bar=name == "accuracy", sync_dist=True)
