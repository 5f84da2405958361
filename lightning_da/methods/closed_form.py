from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal

import numpy as np
import scipy.sparse
import torch
from torch import Tensor, nn

from lightning_da.core import EvalBatch, JointBatch, Method, Needs, Outputs, SharedArguments, Unpack
from lightning_da.core.inputs import frozen_extractor
from lightning_da.core.interface import FeatureExtractor
from lightning_da.core.own_batches import eval_batch
from lightning_da.errors import UsageError, some
from lightning_da.networks import FittedLayers, siglip
from lightning_da.networks.fitted_models import FittedModel
from lightning_da.networks.inputs import without_rows
from lightning_da.networks.prompts import prompts
from lightning_da.tasks import Regression, hard_labels

_ESTIMATORS = {
    "auto": "AutoAdapter",
    "hedge": "Hedge",
    "names": "FromNames",
    "propagated_lda": "PropagatedLDA",
    "tca": "TCA",
    "jda": "JDA",
    "jgsa": "JGSA",
}
# Arguments that only training by gradients uses, with their defaults, which checkpoints and configs spell out.
_OF_GRADIENT_STEPS: dict[str, tuple[Any, ...]] = {
    "optimizer": (None, "nesterov"),
    "lr": (None, 0.01),
    "layer_decay": (None,),
    "momentum": (None, 0.9),
    "weight_decay": (None, 5e-4),
    "schedule": (None, "inverse"),
    "warmup_steps": (0,),
    "accumulate_batches": (1,),
    "max_grad_norm": (None,),
    "target_losses": (None, {}),
    "terms": (None, []),
    "loss": (None,),
    "label_smoothing": (0.0,),
    "balance_classes": (False,),
    "source_view": (None,),
    "lora_rank": (None,),
    "trainable_blocks": (None,),
}


class ClosedForm(Method):
    """Runs an estimator of `lightning_da.shallow` on a frozen backbone's features, in one step.

    The backbone is always frozen. A built-in one has no trained weights, so it stands for the preprocessed inputs
    themselves. Our DataModules give it all samples at once; your own loader must yield them as one batch. Every device
    solves the same problem. Each estimator's own docstring has its objective and its paper.

    Args:
        estimator: "auto" is `AutoAdapter`. "hedge" is `Hedge` or `HedgeRegressor`, as `adapt` runs them. With
            the backbone siglip2 it also uses the classes' names. "names" needs only those, as `class_names`.
        kernel: For TCA, JDA and JGSA. Default: the primal form.
        settings: The estimator's other arguments, as in {"n_components": 30}.
        keep_rows: Whether a checkpoint or export may hold the training rows. TCA, JDA and JGSA then predict by the
            nearest source row, as in their papers. Otherwise a logistic regression on their projection is fitted to
            those predictions. The "rbf" kernel needs the rows, and cannot be saved without this.
        descriptions: For siglip2, what some classes look like, in place of their names.
        allow_int8: Whether a ViT's features may be computed in int8, which they are on CPUs where that is faster.
    """

    needs = Needs(tasks=("multiclass", "regression"), float_inputs=True)
    trains_on_whole_sets = True
    default_labelled_weight = 0.0  # The estimator takes them.

    def __init__(
        self,
        *,
        estimator: Literal["auto", "hedge", "names", "propagated_lda", "tca", "jda", "jgsa"] = "auto",
        kernel: Literal["primal", "linear", "rbf"] | None = None,
        settings: dict[str, bool | int | float | str] | None = None,
        keep_rows: bool = False,
        descriptions: dict[str, str] | None = None,
        allow_int8: bool = False,
        **kwargs: Unpack[SharedArguments],
    ) -> None:
        if estimator not in _ESTIMATORS:
            raise UsageError(f"Unknown estimator {estimator!r}. Choose from {some(_ESTIMATORS)}.")
        if unused := [name for name, usual in _OF_GRADIENT_STEPS.items() if kwargs.get(name, usual[0]) not in usual]:
            raise UsageError(f"ClosedForm takes no gradient steps, so {some(unused)} would have no effect.")
        if keep_rows and estimator not in ("tca", "jda", "jgsa"):
            raise UsageError(f"keep_rows is for tca, jda and jgsa. {estimator} has no use for the rows.")
        super().__init__(**kwargs)
        if self.task.name == "regression" and (estimator != "hedge" or (settings or {}).get("allow_unknown")):
            raise UsageError("For regression, ClosedForm needs estimator='hedge', and has no unknown class.")
        has_text_tower = kwargs.get("backbone") in siglip.NAMES and self.task.name == "multiclass"
        self._reads_names = has_text_tower and estimator in ("hedge", "names")
        if (descriptions or estimator == "names") and not self._reads_names:
            raise UsageError("Names and descriptions of classes need the backbone siglip2, and hedge or names.")
        if estimator == "names" and self.given_class_names is None:
            raise UsageError("estimator='names' needs class_names.")
        self.uses_source = estimator != "names"
        self.descriptions = descriptions or {}
        self.allow_int8 = allow_int8
        self.keep_rows = keep_rows
        #: A scikit-learn estimator for "hedge" to use as a candidate. A checkpoint has only its plain stand-in.
        self.own_candidate: Any = None
        self._needs_rows = kernel == "rbf"
        self._estimator = estimator, (settings or {}) | ({"kernel": kernel} if kernel else {})
        self.predicts_unknown = self.predicts_unknown or bool(self._estimator[1].get("allow_unknown"))
        #: The fitted scikit-learn estimator, in the process that fitted it.
        self.estimator: Any = None
        self.anchor = nn.Parameter(torch.zeros(()))  # Lightning and DDP need something to optimize.
        self._solution: dict[str, Any] | None = None

    def build_model(self, encoder: nn.Module, pretrained: nn.Module | None) -> tuple[nn.Module, nn.Module]:
        if self.has_own_head:
            raise UsageError("ClosedForm fits a head of its own. Pass your network's trunk as the backbone.")
        return FittedLayers(), FittedLayers()

    def feature_extractor(self) -> FeatureExtractor | None:
        return frozen_extractor(self, self.allow_int8)

    def name_vectors(self) -> np.ndarray | None:
        """A unit vector for each class, if the backbone reads text and the classes have names."""
        if not self._reads_names or not (self.given_class_names or (self.data_info and self.data_info.class_names)):
            return None
        folders = (self.data_info and self.data_info.class_folders) or {}
        texts = [text for own in prompts(self.class_names, folders, self.descriptions) for text in own]
        cache = getattr(getattr(self.trainer, "datamodule", None), "cache", None)
        tower = siglip.TextTower()
        vectors = cache.rows_for_texts(tower.key, texts, tower) if cache else tower(texts).numpy()
        sums = vectors.reshape(self.num_classes, -1, vectors.shape[1]).sum(1)
        return sums / np.linalg.norm(sums, axis=1, keepdims=True)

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
            x, _, rows, _ = eval_batch(batch)
            batch = EvalBatch(without_rows(x), None, None if rows is None else rows[:0])
        return super().validation_step(batch, batch_idx, dataloader_idx)

    def adapt(self, batch: JointBatch) -> None:
        is_hedge = self._estimator[0] in ("hedge", "names")
        if not is_hedge and batch.x_labelled is not None and batch.y_labelled is not None:
            x = torch.cat([batch.x_source, batch.x_labelled])
            batch = JointBatch(x, torch.cat([batch.y_source, batch.y_labelled]), batch.x_target)
        has_all_classes = (
            self.task.name == "regression" or len(hard_labels(batch.y_source).unique()) == self.num_classes
        )
        if self.trainer.num_training_batches != 1 or (self.uses_source and not has_all_classes):
            raise UsageError("ClosedForm needs one batch with all samples and every class, as our DataModules give it.")
        # An estimator sees sparse rows without their centring, which later dense batches will have.
        scaling = self.preprocess.standardize if batch.x_source.is_sparse else None
        offset = None if scaling is None else (scaling.mean / scaling.scale).cpu()
        solution = self._hedged(batch, offset) if is_hedge else self._as_layers(batch, offset)
        if novelty := getattr(self.estimator, "novelty_", None):
            solution |= {"centres": _tensor(novelty.centres), "radius": novelty.radius}
        self._take(solution)
        self.update(0 * self.anchor)
        self.trainer.should_stop = True

    def _as_layers(self, batch: JointBatch, offset: Tensor | None) -> dict[str, Any]:
        target = as_matrix(batch.x_target)
        y = hard_labels(batch.y_source).cpu().numpy()
        self.estimator = self._unfitted().fit(as_matrix(batch.x_source), y, target)
        holds_rows = self.estimator.holds_rows and (self.keep_rows or self._estimator[1].get("kernel") == "rbf")
        self._needs_rows = holds_rows
        layers = self.estimator.layers() if holds_rows else self.estimator.layers_without_rows(target)
        solution: dict[str, Any] = {
            name: [(_tensor(weight), _tensor(bias), then) for weight, bias, then in steps]
            for name, steps in layers.items()
        }
        for side in ("source", "target") if offset is not None else ():
            solution[side].insert(0, (None, offset, "nothing"))
        return solution | {"holds_rows": holds_rows}

    def _hedged(self, batch: JointBatch, offset: Tensor | None) -> dict[str, Any]:
        from lightning_da.shallow import descriptions

        is_signal = batch.x_source.ndim == 3
        as_array = (lambda x: x.float().cpu().numpy()) if is_signal else as_matrix
        target = as_array(batch.x_target)
        few: Any = (None, None)
        if batch.x_labelled is not None and batch.y_labelled is not None:
            few = self._wholly_labelled(as_array(batch.x_labelled), batch.y_labelled)
        estimator = self._unfitted()
        if self._reads_names:
            estimator.set_params(name_vectors=self.name_vectors())
        if self.uses_source:
            text_columns = self.data_info.text_positions if self.data_info else ()
            estimator.set_params(estimator=self.own_candidate, text_columns=text_columns)
            if self.frozen is not None and self.task.name == "multiclass" and estimator.embeddings is None:
                estimator.set_params(embeddings=True)
            source, y = self._wholly_labelled(as_array(batch.x_source), batch.y_source)
            estimator.fit(source, y, target, X_labelled=few[0], y_labelled=few[1])
        else:
            estimator.fit(target, *few)
        self.estimator = estimator

        first = [] if is_signal else [{"kind": "flatten"}]
        first += [] if offset is None else [descriptions.rescale(offset=offset.numpy())]
        source_head = estimator.candidates_[estimator.baseline].model
        if isinstance(self.task, Regression):
            self.task.take_scale(estimator.mean_, estimator.scale_, estimator.half_width_)
        else:
            source_head = descriptions.chain(source_head, descriptions.LOG)
        return {
            "encoder": descriptions.chain(*first, estimator.encoder_),
            "head": estimator.head_,
            "source_head": source_head,
            "num_features": estimator.transform(target[:1]).shape[1],
            "holds_rows": False,
        }

    def _wholly_labelled(self, x: Any, y: Tensor) -> tuple[Any, np.ndarray]:
        if self.task.name == "multiclass":
            return x, hard_labels(y).cpu().numpy()
        is_whole = ~y.isnan().any(1).cpu().numpy()
        return x[is_whole], y.cpu().numpy()[is_whole]

    def inference_networks(self) -> tuple[nn.Module, nn.Module]:
        if self._solution is None:
            raise UsageError("ClosedForm has nothing to predict with yet. Fit it first.")
        return self.encoder, self.head

    @contextmanager
    def as_source(self) -> Iterator[None]:
        target_encoder = self.encoder
        target_head = self.head
        self.encoder = self.source_encoder
        self.head = self.source_head
        try:
            yield
        finally:
            self.encoder = target_encoder
            self.head = target_head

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

    def _unfitted(self) -> Any:
        import lightning_da.shallow  # scikit-learn takes a second to import, which loading a model is spared.

        name, settings = self._estimator
        estimator = getattr(
            lightning_da.shallow, "HedgeRegressor" if self.task.name == "regression" else _ESTIMATORS[name]
        )()
        if unknown := settings.keys() - estimator.get_params():
            raise UsageError(f"{name} has no setting {some(unknown)}. It has {some(estimator.get_params(), 8)}.")
        return estimator.set_params(**settings)

    def _take(self, solution: dict[str, Any]) -> None:
        self._solution = solution
        self.source_encoder: nn.Module
        self.source_head: nn.Module
        if "encoder" in solution:
            self.num_features = solution["num_features"]
            self.encoder = self.source_encoder = FittedModel(solution["encoder"])
            self.head = FittedModel(solution["head"])
            self.source_head = FittedModel(solution["source_head"])
        else:
            self.num_features = len(solution["head"][0][0])
            self.source_encoder = FittedLayers(solution["source"])
            self.encoder = FittedLayers(solution["target"])
            self.head = self.source_head = FittedLayers(solution["head"], self.num_classes)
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
