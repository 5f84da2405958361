"""What can be said about an adapted model, mostly without the target's labels."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import torch
from sklearn.metrics import roc_auc_score

from lightning_da.core import Outputs
from lightning_da.datamodules import DomainDataModule, Tables
from lightning_da.datamodules.data_check import DataCheck
from lightning_da.methods import ClosedForm
from lightning_da.shallow import descriptions
from lightning_da.shallow.auto import sample_by_content
from lightning_da.shallow.hedging import POOL
from lightning_da.tasks import is_labelled

TO_LABEL = 50
# Candidates are compared on so many rows at most. The final model is scored on all.
_COMPARED = 20_000
# A class seems absent if its share of the predictions is below this part of its share of the source.
_ABSENT = 0.2
_EXAMPLES = 5
_LEVELS = ("low", "moderate", "high")


@dataclass
class Findings:
    """The result of `adapt`.

    Attributes:
        model: The adapted model.
        estimator: Its `Hedge` or `HedgeRegressor`, with the `candidates_`, the `choice_` and the `reason_`.
        source_size: The source's labelled samples.
        target_size: The target's samples.
        labels_given: How many of those came with `labels`.
        source_counts: The source's samples of each of the model's outputs. It is empty for regression.
        target_counts: The target's predictions of each.
        changed: The share of predicted classes that differ from source only's. It is NaN for regression.
        to_label: The ids of the samples that are most worth labelling, by their rows.
        scores: If the target has labels of its own, the metrics of the choice and of each candidate, by name. Nothing
            else depends on them.
        recall: With those labels, the share of each class that is found.
        examples: For each predicted class, the rows of some target samples, from the surest to the least sure.
        fit_command: If no pretrained network suits the images, the command that trains one.
        check: For tables, what the check of the data found: wild cells, and columns that were left out or moved.
    """

    model: ClosedForm
    estimator: Any
    source_size: int
    target_size: int
    labels_given: int
    source_counts: np.ndarray
    target_counts: np.ndarray
    changed: float
    to_label: dict[int, str]
    scores: dict[str, dict[str, float]]
    check: DataCheck
    recall: dict[str, float] = field(default_factory=dict)
    examples: dict[str, list[int]] = field(default_factory=dict)
    fit_command: str | None = None

    @property
    def is_regression(self) -> bool:
        return self.model.task.name == "regression"

    @property
    def accuracy_range(self) -> tuple[float, float] | None:
        """The range that probably holds the share of the target that is predicted rightly. None for regression."""
        return getattr(self.estimator, "accuracy_range_", None)

    @property
    def error_range(self) -> tuple[float, float] | None:
        """For regression, the range that probably holds the target's RMSE."""
        return getattr(self.estimator, "error_range_", None)

    @property
    def separability(self) -> float:
        """How often a linear classifier tells the domains apart, from 0.5 at chance, or NaN."""
        return self.estimator.separability_

    @property
    def shift(self) -> str:
        if np.isnan(self.separability):
            return "unknown"
        return "small" if self.separability < 0.65 else "moderate" if self.separability < 0.85 else "large"

    @property
    def absent(self) -> list[str]:
        """The source's classes that the target seems to have few or none of."""
        if self.is_regression:
            return []
        is_rare = self.target_counts < _ABSENT * self._expected_counts
        return [name for name, rare in zip(self.model.output_names, is_rare, strict=True) if rare]

    @property
    def trust(self) -> str:
        """High, moderate or low: how far the range lies beyond guessing, and a step less if a class has collapsed."""
        if self.error_range is not None:
            low, high = np.array(self.error_range) / self.estimator.scale_.mean()
            return "high" if high <= 0.45 else "moderate" if (low + high) / 2 <= 0.8 else "low"
        assert self.accuracy_range is not None
        low, high = self.accuracy_range
        centre = (low + high) / 2
        chance = self._expected_counts @ self.target_counts / self.target_size**2
        is_settled = self.labels_given >= 10 or self.estimator.signs_.disagreement <= 0.15
        level = int(centre >= 0.7 and centre - chance >= 0.35 * (1 - chance))
        level += level and is_settled and low >= 0.8 and low - chance >= 0.6 * (1 - chance)
        has_collapsed = (self.target_counts < _ABSENT * self._expected_counts)[self._expected_counts >= 5].any()
        return _LEVELS[max(level - int(has_collapsed), 0)]

    def verdict(self) -> str:
        if self.error_range is not None:
            low, high = self.error_range
            return f"The typical error on the target (RMSE) is probably between {readable(low)} and {readable(high)}."
        assert self.accuracy_range is not None
        low, high = self.accuracy_range
        return f"The model is probably right for {low:.0%} to {high:.0%} of the target."

    def measured(self) -> str | None:
        """The sentence on the target's own labels, if it has any."""
        if not self.scores:
            return None
        ours = self.scores[self.estimator.choice_]
        baseline = self.scores[self.estimator.baseline]
        if self.is_regression:
            return f"its RMSE is {readable(ours['rmse'])}, against {readable(baseline['rmse'])} without adaptation."
        return f"it is right for {ours['accuracy']:.1%}, against {baseline['accuracy']:.1%} without adaptation."

    def summary(self) -> str:
        """The lines that the command prints: the shift, the model, the range and the trust."""
        shift = f"The shift is {self.shift}. " if self.source_size else ""
        lines = [
            f"{shift}Model: {self.estimator.choice_}. {self.estimator.reason_}",
            f"{self.verdict()} Trust in the result: {self.trust}.",
        ]
        if measured := self.measured():
            lines.append(f"On the target's own labels, which had no part in this, {measured}")
        if self.fit_command:
            lines.append(
                f"The pretrained features do not tell the source's labels well. Train a network:\n{self.fit_command}"
            )
        return "\n".join(lines)

    def as_data(self) -> dict[str, Any]:
        """The report's figures, as report.json has them."""
        names = self.model.output_names
        counts = zip(names, self.source_counts.tolist(), self.target_counts.tolist(), strict=False)
        return {
            "task": self.model.task.name,
            "trust": self.trust,
            "accuracy_range": self.accuracy_range,
            "error_range": self.error_range,
            "source_accuracy": _number(getattr(self.estimator, "source_accuracy_", np.nan)),
            "source_error": getattr(self.estimator, "source_error_", None),
            "source_size": self.source_size,
            "target_size": self.target_size,
            "labels_given": self.labels_given,
            "separability": _number(self.separability),
            "choice": self.estimator.choice_,
            "weights": {name: member.weight for name, member in self.estimator.candidates_.items()},
            "classes": {name: {"source": labelled, "target": predicted} for name, labelled, predicted in counts},
            "absent": self.absent,
            "scores": {name: {key: _number(value) for key, value in own.items()} for name, own in self.scores.items()},
            "recall": self.recall,
            "check": asdict(self.check) | {"wild_cells": [cell._asdict() for cell in self.check.wild_cells]},
        }

    @property
    def _expected_counts(self) -> np.ndarray:
        if not self.source_size:
            return np.full(len(self.target_counts), self.target_size / len(self.target_counts))
        return self.source_counts / self.source_size * self.target_size


def readable(value: float) -> str:
    """Three digits, or all before the point."""
    return f"{value:,.0f}" if 100 <= abs(value) < 1e15 else f"{value:.3g}"


def examine(model: ClosedForm, outputs: Sequence[Outputs], data: DomainDataModule) -> Findings:
    estimator = model.estimator
    features, predictions, labels = (
        torch.cat([getattr(batch, part) for batch in outputs]).cpu() for part in ("features", "logits", "labels")
    )
    source_labels = torch.cat([domain.labels for domain in data.source_domains()] or [labels[:0]])
    source_labels = source_labels[is_labelled(source_labels)]
    given = data.labelled_rows().numpy()
    ids = data.target_ids()
    pool = np.setdiff1d(sample_by_content(features.numpy(), POOL + len(given)), given, assume_unique=True)
    asked = pool[estimator.most_useful(features.numpy()[pool], TO_LABEL)] if len(pool) else pool

    rows = torch.from_numpy(np.linspace(0, len(features) - 1, min(len(features), _COMPARED))).round().long()
    has_labels = bool(is_labelled(labels).any())
    compared = estimator.candidates_ if has_labels else [estimator.baseline]
    by_candidate = {name: _predictions_of(name, model, features[rows]) for name in compared}
    scores = {}
    if has_labels:
        scores = {name: _scores(model, own, labels[rows]) for name, own in by_candidate.items()}
        scores[estimator.choice_] = _scores(model, predictions, labels)

    found = Findings(
        model,
        estimator,
        source_size=len(source_labels),
        target_size=len(features),
        labels_given=len(given),
        source_counts=np.empty(0, dtype=int),
        target_counts=np.empty(0, dtype=int),
        changed=np.nan,
        to_label={row: ids[row] for row in asked.tolist()},
        scores=scores if all(scores.values()) else {},
        check=data.check if isinstance(data, Tables) else DataCheck(),
    )
    if not found.is_regression:
        classes = predictions.argmax(1)
        found.source_counts = np.bincount(source_labels, minlength=len(model.output_names))
        found.target_counts = np.bincount(classes, minlength=len(model.output_names))
        found.changed = float((classes[rows] != by_candidate[estimator.baseline].argmax(1)).float().mean())
        by_confidence = predictions.softmax(1).amax(1).argsort(descending=True, stable=True)
        for label in classes.unique().tolist():
            own = by_confidence[classes[by_confidence] == label]
            spread = np.unique(np.linspace(0, len(own) - 1, _EXAMPLES).round().astype(int))
            found.examples[model.output_names[label]] = own[spread.tolist()].tolist()
        present = [label for label in labels.unique().tolist() if 0 <= label < model.num_classes]
        found.recall = {model.class_names[n]: float((classes[labels == n] == n).float().mean()) for n in present}
    return found


def _predictions_of(candidate: str, model: ClosedForm, features: torch.Tensor) -> torch.Tensor:
    outputs = torch.from_numpy(descriptions.run(model.estimator.candidates_[candidate].model, features.numpy()))
    if model.task.name == "regression":
        return model.task.cpu().predictions(outputs)
    logits = outputs.clamp(min=1e-9).log()
    if not model.predicts_unknown:
        return logits
    # Every candidate rejects the same samples.
    odds = model.unknown_odds(features.to(model.device), logits.to(model.device)).cpu()
    return torch.column_stack([logits, logits.amax(1) + odds])


def _scores(model: ClosedForm, predictions: torch.Tensor, labels: torch.Tensor) -> dict[str, float]:
    metric = model.task.metric(predictions.device)
    for batch in zip(predictions.split(4096), labels.split(4096), strict=True):
        metric.update(*batch)
    scores = {name: float(value) for name, value in metric.compute().items()}
    if model.task.name == "regression" or not scores:
        return scores
    scores["balanced_accuracy"] = scores["class_mean_accuracy"]
    is_known = (labels >= 0) & (labels < model.num_classes)
    truth = labels[is_known]
    odds = predictions[is_known].double().log_softmax(1)
    if len(present := truth.unique().tolist()) > 1:
        scores["auc"] = float(np.mean([roc_auc_score(truth == label, odds[:, label]) for label in present]))
    return scores


def _number(value: float) -> float | None:
    """JSON has no NaN."""
    return float(value) if np.isfinite(value) else None
