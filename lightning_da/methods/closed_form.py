from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Literal

import scipy.sparse
import torch
from torch import Tensor, nn

from lightning_da.core import EvalBatch, JointBatch, Method, Outputs, SharedArguments, Unpack
from lightning_da.errors import UsageError, some
from lightning_da.networks import FittedLayers

if TYPE_CHECKING:
    from lightning_da.shallow.base import Adapter

_ESTIMATORS = {"auto": "AutoAdapter", "propagated_lda": "PropagatedLDA", "tca": "TCA", "jda": "JDA", "jgsa": "JGSA"}
# Arguments that only training by gradients uses, with their defaults, which checkpoints and configs spell out.
_OF_GRADIENT_STEPS: dict[str, tuple[Any, ...]] = {
    "optimizer": ("nesterov",),
    "lr": (None, 0.01),
    "layer_decay": (None,),
    "momentum": (None, 0.9),
    "weight_decay": (None, 5e-4),
    "schedule": (None, "inverse"),
    "warmup_steps": (0,),
    "accumulate_batches": (1,),
    "max_grad_norm": (None,),
    "target_losses": (None, {}),
    "loss": (None,),
    "label_smoothing": (0.0,),
    "balance_classes": (False,),
}


class ClosedForm(Method):
    """Runs an estimator of `lightning_da.shallow` on a frozen backbone's features, in one step.

    The backbone is always frozen. A built-in one has no trained weights, so it stands for the preprocessed inputs
    themselves. Our DataModules give it all samples at once; your own loader must yield them as one batch. Every device
    solves the same problem.

    Args:
        estimator: "auto" is `AutoAdapter`.
        kernel: For TCA, JDA and JGSA. Default: the primal form.
        settings: The estimator's other arguments, as in {"n_components": 30}.
        keep_rows: Whether a checkpoint or export may hold the training rows. TCA, JDA and JGSA then predict by the
            nearest source row, as in their papers. Otherwise a logistic regression on their projection is fitted to
            those predictions. The "rbf" kernel needs the rows, and cannot be saved without this.
    """

    trains_on_whole_sets = True
    default_labelled_weight = 0.0  # They arrive among the source's.

    def __init__(
        self,
        *,
        estimator: Literal["auto", "propagated_lda", "tca", "jda", "jgsa"] = "auto",
        kernel: Literal["primal", "linear", "rbf"] | None = None,
        settings: dict[str, bool | int | float] | None = None,
        keep_rows: bool = False,
        **kwargs: Unpack[SharedArguments],
    ) -> None:
        if estimator not in _ESTIMATORS:
            raise UsageError(f"Unknown estimator {estimator!r}. Choose from {some(_ESTIMATORS)}.")
        if unused := [name for name, usual in _OF_GRADIENT_STEPS.items() if kwargs.get(name, usual[0]) not in usual]:
            raise UsageError(f"ClosedForm takes no gradient steps, so {some(unused)} would have no effect.")
        if keep_rows and estimator in ("auto", "propagated_lda"):
            raise UsageError(f"keep_rows is for tca, jda and jgsa. {estimator} has no use for the rows.")
        super().__init__(**kwargs)
        self.keep_rows = keep_rows
        self._needs_rows = kernel == "rbf"
        self._estimator = estimator, (settings or {}) | ({"kernel": kernel} if kernel else {})
        self.predicts_unknown = self.predicts_unknown or bool(self._estimator[1].get("allow_unknown"))
        #: The fitted scikit-learn estimator, in the process that fitted it.
        self.estimator: Adapter | None = None
        self.anchor = nn.Parameter(torch.zeros(()))  # Lightning and DDP need something to optimize.
        self._solution: dict[str, Any] | None = None

    def build_model(self, encoder: nn.Module, pretrained: nn.Module | None) -> tuple[nn.Module, nn.Module]:
        if self.has_own_head:
            raise UsageError("ClosedForm fits a head of its own. Pass your network's trunk as the backbone.")
        return FittedLayers(), FittedLayers()

    @property
    def holds_rows(self) -> bool:
        """Whether training rows can be recovered from the fitted model."""
        return bool(self._solution and self._solution["holds_rows"])

    def check_savable(self) -> None:
        super().check_savable()
        if self._needs_rows and not self.keep_rows:
            raise UsageError(
                "With the rbf kernel, a checkpoint would hold all training rows. Pass keep_rows=True to allow that, "
                "or enable_checkpointing=False to the Trainer."
            )

    def validation_step(self, batch: Any, batch_idx: int, dataloader_idx: int = 0) -> Outputs:  # type: ignore[override]
        """Lightning's sanity check comes before the fit, so it gets no samples."""
        if self._solution is None and self.trainer.sanity_checking:
            x, y, rows, _ = EvalBatch.of(batch)
            batch = EvalBatch(x[:0], y[:0], None if rows is None else rows[:0])
        return super().validation_step(batch, batch_idx, dataloader_idx)

    def adapt(self, batch: JointBatch) -> None:
        y = batch.y_source.cpu()
        if self.trainer.num_training_batches != 1 or len(y.unique()) != self.num_classes:
            raise UsageError("ClosedForm needs one batch with all samples and every class, as our DataModules give it.")
        target = as_matrix(batch.x_target)
        self.estimator = self._unfitted().fit(as_matrix(batch.x_source), y.numpy(), target)
        holds_rows = self.estimator.holds_rows and (self.keep_rows or self._estimator[1].get("kernel") == "rbf")
        self._needs_rows = holds_rows
        layers = self.estimator.layers() if holds_rows else self.estimator.layers_without_rows(target)
        solution: dict[str, Any] = {
            name: [(_tensor(weight), _tensor(bias), then) for weight, bias, then in steps]
            for name, steps in layers.items()
        }
        solution["holds_rows"] = holds_rows
        if batch.x_source.is_sparse and (scaling := self.preprocess.standardize) is not None:
            # The estimator saw the rows without their centring, which later dense batches will have.
            for side in ("source", "target"):
                solution[side].insert(0, (None, (scaling.mean / scaling.scale).cpu(), "nothing"))
        if novelty := getattr(self.estimator, "novelty_", None):
            solution |= {"centres": _tensor(novelty.centres), "radius": novelty.radius}
        self._take(solution)
        self.update(0 * self.anchor)
        self.trainer.should_stop = True

    def inference_networks(self) -> tuple[nn.Module, nn.Module]:
        if self._solution is None:
            raise UsageError("ClosedForm has nothing to predict with yet. Fit it first.")
        return self.encoder, self.head

    @contextmanager
    def as_source(self) -> Iterator[None]:
        target_encoder = self.encoder
        self.encoder = self.source_encoder
        try:
            yield
        finally:
            self.encoder = target_encoder

    def unknown_odds(self, features: Tensor, logits: Tensor) -> Tensor:
        if self._solution is None or "radius" not in self._solution:
            return super().unknown_odds(features, logits)
        nearest = features.square().sum(1) - self.closeness(features).amax(1)
        return 10 * (nearest / self._solution["radius"] ** 2 - 1)  # The factor only spreads the reported confidence.

    def solution(self) -> dict[str, Any] | None:
        return self._solution

    def take_solution(self, solution: dict[str, Any]) -> None:
        self._needs_rows = False  # Whatever it holds has been stored already.
        self._take(solution)

    def _unfitted(self) -> "Adapter":
        import lightning_da.shallow  # scikit-learn takes a second to import, which loading a model is spared.

        name, settings = self._estimator
        estimator = getattr(lightning_da.shallow, _ESTIMATORS[name])()
        if unknown := settings.keys() - estimator.get_params():
            raise UsageError(f"{name} has no setting {some(unknown)}. It has {some(estimator.get_params(), 8)}.")
        return estimator.set_params(**settings)

    def _take(self, solution: dict[str, Any]) -> None:
        self._solution = solution
        self.num_features = len(solution["head"][0][0])
        self.source_encoder = FittedLayers(solution["source"])
        self.encoder = FittedLayers(solution["target"])
        self.head = FittedLayers(solution["head"], self.num_classes)
        if (centres := solution.get("centres")) is not None:
            self.closeness = FittedLayers([((2 * centres.T).contiguous(), -centres.square().sum(1), "nothing")])
        self.to(self.device)


def as_matrix(x: Tensor) -> Any:
    """A batch as scikit-learn takes it: an array, or a sparse matrix."""
    if not x.is_sparse:
        return x.flatten(1).float().cpu().numpy()
    x = x.cpu().coalesce()
    return scipy.sparse.csr_array((x.values().numpy(), tuple(x.indices().numpy())), shape=x.shape)


def _tensor(array: Any) -> Tensor | None:
    return None if array is None else torch.from_numpy(array.astype("float32", order="C"))
