"""From a classifier's networks to its predictions, in `forward`, validation, test and predict."""

import math
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor

from lightning_da.core.batch import EvalBatch, Outputs
from lightning_da.core.classifier import Classifier
from lightning_da.core.evaluation import Evaluation
from lightning_da.errors import UsageError


class Predictor(Classifier):
    """A classifier whose logits may be corrected for label shift, and may have a last column for "unknown".

    Args:
        unknown_threshold: Predict "unknown" where the best class has a lower probability than this.
    """

    #: Whether the logits have that column.
    predicts_unknown = False
    correction: Tensor | None

    def __init__(self, *, unknown_threshold: float | None = None, **kwargs: Any) -> None:
        if unknown_threshold is not None and (self.predicts_unknown or not 0 < unknown_threshold < 1):
            raise UsageError("unknown_threshold must be between 0 and 1, and is for methods with no rule of their own.")
        super().__init__(**kwargs)
        self.unknown_threshold = unknown_threshold
        self.predicts_unknown = self.predicts_unknown or unknown_threshold is not None
        self.register_buffer("correction", None, persistent=False)
        self._evaluation = Evaluation(self)

    @property
    def output_names(self) -> list[str]:
        """The class names, and then a name for "unknown" if the model predicts it."""
        taken = "unknown" in map(str.casefold, self.class_names)
        return self.class_names + ["unknown (no source class)" if taken else "unknown"] * self.predicts_unknown

    def forward(self, x: Tensor) -> Tensor:
        """Logits for raw inputs: uint8 images, a table's numbers, or floats that are ready for the backbone."""
        return self.classify(self.deployed()[0](self.prepare(x)))

    def classify(self, features: Tensor, corrected: bool = True) -> Tensor:
        """Logits for the encoder's features, with any correction for label shift, and any column for "unknown"."""
        logits = self.deployed()[1](features)
        if self.correction is not None and corrected:
            logits = logits * self.correction[0] + self.correction[1]
        if not self.predicts_unknown:
            return logits
        logits = logits.float()
        return torch.cat([logits, (logits.amax(1) + self.unknown_odds(features, logits))[:, None]], dim=1)

    def unknown_odds(self, features: Tensor, logits: Tensor) -> Tensor:
        """The log odds of "unknown" against each sample's best class."""
        assert self.unknown_threshold is not None
        others = logits.scatter(1, logits.argmax(1, keepdim=True), -torch.inf).logsumexp(1)
        return others - logits.amax(1) + math.log(self.unknown_threshold / (1 - self.unknown_threshold))

    def correct_logits(self, scale: float, offsets: Tensor) -> None:
        """From now on predict with `scale` · logits + `offsets`. Training again undoes it."""
        with torch.inference_mode(False):  # As during `test`. Such a tensor would break any later backward pass.
            self.correction = torch.stack([torch.full_like(offsets, scale), offsets]).float().to(self.device)

    def on_train_start(self) -> None:
        super().on_train_start()
        self.correction = None

    def write_run_state(self, checkpoint: dict[str, Any]) -> None:
        super().write_run_state(checkpoint)
        checkpoint["run_state"]["correction"] = self.correction

    def read_run_state(self, checkpoint: dict[str, Any]) -> None:
        super().read_run_state(checkpoint)
        correction = checkpoint["run_state"].get("correction")
        self.correction = None if correction is None else correction.to(self.device)

    def validation_step(self, batch: Any, batch_idx: int, dataloader_idx: int = 0) -> Outputs:  # type: ignore[override]
        return self._evaluation.count(self._evaluate(batch, dataloader_idx))

    def test_step(self, batch: Any, batch_idx: int, dataloader_idx: int = 0) -> Outputs:  # type: ignore[override]
        return self._evaluation.count(self._evaluate(batch, dataloader_idx))

    def predict_step(self, batch: Any, batch_idx: int, dataloader_idx: int = 0) -> Outputs:
        return self._evaluate(batch, dataloader_idx)

    def on_validation_epoch_end(self) -> None:
        self._evaluation.log("val")

    def on_test_epoch_end(self) -> None:
        self._evaluation.log("test")

    def _evaluate(self, batch: Any, dataloader_idx: int) -> Outputs:
        return self.outputs(batch, self._evaluation.loader_name(dataloader_idx))

    def outputs(self, batch: Any, domain: str) -> Outputs:
        """Features and logits for an evaluation batch of this domain."""
        x, y, rows, extracted = EvalBatch.of(batch)
        if not len(x):  # A rank whose share is empty.
            nothing = torch.empty(0, self.num_features + len(self.output_names), device=x.device)
            return Outputs(domain, nothing[:, : self.num_features], nothing[:, self.num_features :], y, rows)
        with self.as_source() if domain == "source" else nullcontext():
            features = self.deployed()[0](x if extracted else self.prepare(x))
            return Outputs(domain, features.float(), self.classify(features, domain != "source").float(), y, rows)
