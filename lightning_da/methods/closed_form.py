from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Literal

import torch
from torch import Tensor, nn

from lightning_da.core import JointBatch, Method
from lightning_da.errors import UsageError, some
from lightning_da.networks import FittedLayers

if TYPE_CHECKING:
    from lightning_da.shallow.base import Adapter

_ESTIMATORS = {"auto": "AutoAdapter", "propagated_lda": "PropagatedLDA", "tca": "TCA", "jda": "JDA", "jgsa": "JGSA"}


class ClosedForm(Method):
    """Runs an estimator of `lightning_da.shallow` on a frozen backbone's features, in one step.

    The backbone is always frozen. A built-in one has no trained weights, so it stands for the preprocessed inputs
    themselves. Our DataModules give it all samples at once; your own loader must yield them as one batch. Every device
    solves the same problem.

    Args:
        estimator: "auto" is `AutoAdapter`.
        kernel: For TCA, JDA and JGSA. Default: the primal form.
        settings: The estimator's other arguments, as in {"n_components": 30}.
    """

    trains_on_whole_sets = True
    default_labelled_weight = 0.0  # They arrive among the source's.

    def __init__(
        self,
        *,
        estimator: Literal["auto", "propagated_lda", "tca", "jda", "jgsa"] = "auto",
        kernel: Literal["primal", "linear", "rbf"] | None = None,
        settings: dict[str, bool | int | float] | None = None,
        **kwargs: Any,
    ) -> None:
        if estimator not in _ESTIMATORS:
            raise UsageError(f"Unknown estimator {estimator!r}. Choose from {some(_ESTIMATORS)}.")
        super().__init__(**kwargs)
        self._estimator = estimator, (settings or {}) | ({"kernel": kernel} if kernel else {})
        self.predicts_unknown = self.predicts_unknown or bool(self._estimator[1].get("allow_unknown"))
        #: The fitted scikit-learn estimator, in the process that fitted it.
        self.estimator: Adapter | None = None
        self.anchor = nn.Parameter(torch.zeros(()))  # Lightning and DDP need something to optimize.
        self._solution: dict[str, Any] | None = None

    def build_model(self, encoder: nn.Module, pretrained: nn.Module | None) -> tuple[nn.Module, nn.Module]:
        return FittedLayers(), FittedLayers()

    def adapt(self, batch: JointBatch) -> None:
        x_s, y_s, x_t = (tensor.cpu() for tensor in batch)
        if self.trainer.num_training_batches != 1 or len(y_s.unique()) != self.num_classes:
            raise UsageError("ClosedForm needs one batch with all samples and every class, as our DataModules give it.")
        self.estimator = self._unfitted().fit(
            x_s.flatten(1).float().numpy(), y_s.numpy(), x_t.flatten(1).float().numpy()
        )
        layers = {side: self.estimator.encoder(side) for side in ("source", "target")} | {"head": self.estimator.head()}
        solution: dict[str, Any] = {
            name: [(_tensor(weight), _tensor(bias), then) for weight, bias, then in steps]
            for name, steps in layers.items()
        }
        if novelty := getattr(self.estimator, "novelty_", None):
            solution |= {"centres": _tensor(novelty.centres), "radius": novelty.radius}
        self._take(solution)
        self.update(0 * self.anchor)
        self.trainer.should_stop = True

    def deployed(self) -> tuple[nn.Module, nn.Module]:
        if self._solution is None:
            raise UsageError("ClosedForm has nothing to predict with yet. Fit it first.")
        return self.encoder, self.head

    @contextmanager
    def as_source(self) -> Iterator[None]:
        target_encoder, self.encoder = self.encoder, self.source_encoder
        try:
            yield
        finally:
            self.encoder = target_encoder

    def unknown_odds(self, features: Tensor, logits: Tensor) -> Tensor:
        if self._solution is None or "radius" not in self._solution:
            return super().unknown_odds(features, logits)
        nearest = features.square().sum(1) - self.closeness(features).amax(1)
        return 10 * (nearest / self._solution["radius"] ** 2 - 1)  # The factor only spreads the reported confidence.

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        checkpoint["run_state"]["solution"] = self._solution

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_load_checkpoint(checkpoint)
        if solution := checkpoint["run_state"]["solution"]:
            self._take(solution)

    def _try_input(self, info: Any) -> None:
        """Any input will do, since it is flattened."""

    def _unfitted(self) -> "Adapter":
        import lightning_da.shallow  # scikit-learn takes a second to import, which loading a model is spared.

        name, settings = self._estimator
        estimator = getattr(lightning_da.shallow, _ESTIMATORS[name])()
        if unknown := settings.keys() - estimator.get_params():
            raise UsageError(f"{name} has no setting {some(unknown)}. It has {some(estimator.get_params(), 8)}.")
        return estimator.set_params(**settings)

    def _take(self, solution: dict[str, Any]) -> None:
        self._solution, self.num_features = solution, len(solution["head"][0][0])
        self.source_encoder, self.encoder = FittedLayers(solution["source"]), FittedLayers(solution["target"])
        self.head = FittedLayers(solution["head"], self.num_classes)
        if (centres := solution.get("centres")) is not None:
            self.closeness = FittedLayers([(2 * centres.T, -centres.square().sum(1), "nothing")])
        self.to(self.device)


def _tensor(array: Any) -> Tensor | None:
    return None if array is None else torch.from_numpy(array.astype("float32", order="C"))
