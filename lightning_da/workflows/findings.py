"""What can be said about an adapted model, mostly without the target's labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from lightning import Callback, Trainer
from lightning.pytorch.utilities import rank_zero_info

from lightning_da.core import JointBatch, Outputs
from lightning_da.datamodules.data_check import DataCheck
from lightning_da.methods import ClosedForm
from lightning_da.methods.closed_form import as_matrix
from lightning_da.metrics import Accuracies, DomainScores
from lightning_da.shallow import AutoAdapter
from lightning_da.shallow.auto import SOURCE_ONLY
from lightning_da.shallow.layers import through

_SAMPLE, _SHOWN = 300, 24
# A class seems absent if its share of the predictions is below this part of its share of the source.
_ABSENT = 0.2


class SourceSample(Callback):
    """Says how much data there is, and keeps the source's labels and a sample of what the estimator sees of it."""

    def on_train_batch_start(self, trainer: Trainer, model: Any, batch: JointBatch, position: int) -> None:
        rank_zero_info(
            f"Adapting from {len(batch.x_source):,} source samples to {len(batch.x_target):,} target samples"
        )
        self.labels = batch.y_source.cpu().numpy()
        x = batch.x_source.index_select(0, torch.from_numpy(_sample(len(batch.x_source))).to(batch.x_source.device))
        self.x = as_matrix(x if batch.extracted else model.prepare(x))


class Doubtful(NamedTuple):
    """A target sample whose two likeliest classes are close."""

    row: int
    id: str
    first: str
    second: str
    confidence: float


@dataclass
class Findings:
    """The result of `adapt`.

    Attributes:
        model: The adapted model.
        estimator: Its estimator, with the `candidates_`, the `choice_` and the `reason_`.
        source_counts: The source's samples of each of the model's outputs.
        target_counts: The target's predictions of each.
        separability: How often a linear classifier tells the domains apart, from 0.5 at chance, or NaN.
        changed: The share of predictions that differ from source-only's.
        doubtful: The least certain target samples.
        before: A sample of the source's features, and one of the target's.
        after: The adapted logits of the same samples.
        scores: If the target has labels, each candidate's accuracies by name. Nothing else depends on them.
        check: For tables, what the check of the data found: wild cells, and columns that were left out or moved.
    """

    model: ClosedForm
    estimator: AutoAdapter
    source_counts: np.ndarray
    target_counts: np.ndarray
    separability: float
    changed: float
    doubtful: list[Doubtful]
    before: tuple[np.ndarray, np.ndarray]
    after: tuple[np.ndarray, np.ndarray]
    scores: dict[str, dict[str, float]]
    check: DataCheck

    @property
    def shift(self) -> str:
        if np.isnan(self.separability):
            return "unknown"
        return "small" if self.separability < 0.65 else "moderate" if self.separability < 0.85 else "large"

    @property
    def absent(self) -> list[str]:
        """The source's classes that the target seems to have few or none of."""
        expected = self.source_counts / self.source_counts.sum() * self.target_counts.sum()
        return [
            name
            for name, rare in zip(self.model.output_names, self.target_counts < _ABSENT * expected, strict=True)
            if rare
        ]

    @property
    def trust(self) -> str:
        """A rule of thumb: high, moderate or low."""
        agreement, accuracy = (
            self.estimator.candidates_[SOURCE_ONLY].neighbour_agreement,
            self.estimator.source_accuracy_,
        )
        if not accuracy >= 0.7 or self.shift == "unknown" or (self.shift == "large" and agreement < 0.4):
            return "low"
        return "high" if accuracy >= 0.85 and (self.shift == "small" or agreement >= 0.8) else "moderate"

    def summary(self) -> str:
        choice = self.estimator.choice_
        lines = [
            f"The shift is {self.shift}. Chose {choice}. {self.estimator.reason_}",
            f"Trust in the result: {self.trust}.",
        ]
        if self.scores:
            adapted, baseline = (self.scores[name]["accuracy"] for name in (choice, SOURCE_ONLY))
            lines.append(
                f"On the target's labels, which had no part in this: {adapted:.1%} (source only {baseline:.1%})."
            )
        return "\n".join(lines)


def examine(
    model: ClosedForm, source: SourceSample, outputs: Sequence[Outputs], ids: Sequence[str], check: DataCheck
) -> Findings:
    estimator, names = model.estimator, model.output_names
    assert isinstance(estimator, AutoAdapter)
    features, logits, labels = (
        torch.cat([getattr(o, part) for o in outputs]).cpu() for part in ("features", "logits", "labels")
    )
    by_candidate = {
        name: logits if name == estimator.choice_ else torch.from_numpy(through(candidate.head, features.numpy()))
        for name, candidate in estimator.candidates_.items()
    }
    scores = {name: _accuracies(its_logits, labels, model.num_classes) for name, its_logits in by_candidate.items()}

    best = logits.topk(2)
    rows = (best.values[:, 0] - best.values[:, 1]).argsort(stable=True)[:_SHOWN].tolist()
    doubtful = [
        Doubtful(row, ids[row], names[first], names[second], float(logits[row].softmax(0).max()))
        for row, (first, second) in zip(rows, best.indices[rows].tolist(), strict=True)
    ]
    before = estimator.transform(source.x), features[_sample(len(features))].numpy()
    return Findings(
        model,
        estimator,
        source_counts=np.bincount(source.labels, minlength=len(names)),
        target_counts=np.bincount(best.indices[:, 0], minlength=len(names)),
        separability=_separability(*before),
        changed=float((best.indices[:, 0] != by_candidate[SOURCE_ONLY].argmax(1)).float().mean()),
        doubtful=doubtful,
        before=before,
        after=(estimator.scores(estimator.transform(source.x, "source")), estimator.scores(before[1])),
        scores={name: values for name, values in scores.items() if values},
        check=check,
    )


def _sample(count: int) -> np.ndarray:
    return np.random.default_rng(0).permutation(count)[:_SAMPLE]


def _accuracies(logits: torch.Tensor, labels: torch.Tensor, num_classes: int) -> dict[str, float]:
    metric = Accuracies(num_classes)
    metric.update(logits, labels)
    return {name: float(value) for name, value in metric.compute().items()}


def _separability(source: np.ndarray, target: np.ndarray) -> float:
    metric = DomainScores(source.shape[1], _SAMPLE)
    metric.update(torch.from_numpy(source), torch.zeros(len(source)))
    metric.update(torch.from_numpy(target))
    enough = min(len(source), len(target)) >= 10
    return max(0.5 + float(metric.compute()["a_distance"]) / 4, 0.5) if enough else np.nan
