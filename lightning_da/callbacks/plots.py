"""Callbacks that draw a figure from each test, or from validation, into TensorBoard and a PNG file."""

import warnings
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from lightning import Callback, Trainer
from lightning.pytorch.loggers import TensorBoardLogger
from matplotlib.figure import Figure
from torch import Tensor

from lightning_da.callbacks import figures, value_figures
from lightning_da.core import Method, Outputs
from lightning_da.errors import UsageError, some
from lightning_da.ranks import gather_objects
from lightning_da.tasks import ALL_TASKS, is_labelled

# The most points in a picture of values.
_MAX_POINTS = 5000


class Plot(Callback):
    """Draws at the last validation of a fit, and at every `validate` and `test`.

    Args:
        folder: Where the PNG goes. Default: `plots` in the run's log folder.
        every_n_epochs: Also draw at the validation of every so many epochs.
    """

    name: ClassVar[str]
    #: The tasks that it can draw.
    tasks: ClassVar[tuple[str, ...]] = ALL_TASKS

    def __init__(self, folder: str | Path | None = None, every_n_epochs: int | None = None) -> None:
        self.folder = folder
        self.every_n_epochs = every_n_epochs
        self._kept: dict[str, Any] = {}
        self._last: list[dict[str, Any]] | None = None

    def setup(self, trainer: Trainer, model: Any, stage: str) -> None:
        if isinstance(model, Method) and model.task.name not in self.tasks:
            raise UsageError(f"{type(self).__name__} draws {some(self.tasks)}, and the task is {model.task.name}.")

    def keep(self, kept: Any, outputs: Outputs, model: Method) -> Any:
        """Add a batch to what has been kept of its domain, which is None at first."""

    def draw(self, kept: dict[str, list[Any]], model: Method) -> Figure | None:
        """Draw from what each rank has kept of each domain, if that is enough."""
        raise NotImplementedError

    def on_validation_batch_end(self, trainer: Trainer, model: Any, outputs: Any, *args: Any, **kwargs: Any) -> None:
        # A user's only loader has no name, and is taken as the target.
        domain = outputs.domain or "target"
        self._kept[domain] = self.keep(self._kept.get(domain), outputs, model)

    def on_test_batch_end(self, *args: Any, **kwargs: Any) -> None:
        self.on_validation_batch_end(*args, **kwargs)

    def on_validation_end(self, trainer: Trainer, model: Any) -> None:
        kept, self._kept = self._kept, {}
        if not trainer.sanity_checking:
            self._last = gather_objects(kept)
            due = self.every_n_epochs and (trainer.current_epoch + 1) % self.every_n_epochs == 0
            if due or trainer.state.fn != "fit":
                self._publish(trainer, model, "test" if trainer.testing else "val")

    def on_test_end(self, trainer: Trainer, model: Any) -> None:
        self.on_validation_end(trainer, model)

    def on_train_end(self, trainer: Trainer, model: Any) -> None:
        self._publish(trainer, model, "val")

    def _publish(self, trainer: Trainer, model: Method, stage: str) -> None:
        ranks, self._last = self._last, None
        if ranks is None:
            return
        log_dir = trainer.log_dir  # A collective, so every rank asks.
        if not trainer.is_global_zero:
            return
        figure = self.draw({domain: [rank[domain] for rank in ranks] for domain in ranks[0]}, model)
        if figure is None:
            return
        folder = Path(self.folder or Path(log_dir or ".", "plots"))
        folder.mkdir(parents=True, exist_ok=True)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")  # Once per character otherwise.
            figure.savefig(folder / f"{stage}_{self.name}.png")
            for logger in trainer.loggers:
                if isinstance(logger, TensorBoardLogger):
                    logger.experiment.add_figure(f"{stage}/{self.name}", figure, trainer.global_step, close=False)


class FeatureProjection(Plot):
    """A t-SNE map of the encoder's features, by domain and by class, likeliest tag or first value.

    It needs both domains, so only validation draws.

    Args:
        max_samples: The most points per domain.
    """

    name = "features"

    def __init__(self, max_samples: int = 1000, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.max_samples = max_samples

    def keep(self, kept: Any, outputs: Outputs, model: Method) -> Any:
        shown = outputs.labels if outputs.domain == "source" else outputs.logits
        if shown.ndim > 1:
            shown = shown[:, 0] if model.task.name == "regression" else shown.nan_to_num().argmax(1)
        return _sampled(kept, torch.cat([shown[:, None], outputs.features], dim=1), self.max_samples, model)

    def draw(self, kept: dict[str, list[Any]], model: Method) -> Figure | None:
        if not {"source", "target"} <= kept.keys():
            return None
        sides = [_merged(kept[domain], self.max_samples) for domain in ("source", "target")]
        features = [rows[:, 1:] for rows in sides]
        if model.task.name == "regression":
            return value_figures.projection(features, [rows[:, 0] for rows in sides], model.output_names[0])
        return figures.projection(features, [rows[:, 0].astype(int) for rows in sides], model.output_names)


class ConfusionMatrix(Plot):
    """Predictions against the target's labels, if it has any.

    For classes it is their confusion matrix, for tags each one's precision and recall, and for values a scatter plot.
    """

    name = "confusion"

    def keep(self, kept: Any, outputs: Outputs, model: Method) -> Any:
        if model.task.name == "regression":
            rows = torch.cat([outputs.logits, outputs.labels], dim=1)[is_labelled(outputs.labels)]
            return _sampled(kept, rows, _MAX_POINTS, model)
        if model.task.name == "multilabel":
            is_true = outputs.labels >= 0.5
            is_predicted = (outputs.logits >= 0) & ~outputs.labels.isnan()
            counts = torch.stack([is_true & is_predicted, is_predicted, is_true]).sum(1).cpu().numpy()
            return counts if kept is None else kept + counts
        counts = np.zeros((model.num_classes + 1, len(model.output_names)), dtype=np.int64) if kept is None else kept
        labels = outputs.labels.cpu().numpy()
        predictions = outputs.logits.argmax(1).cpu().numpy()
        np.add.at(counts, (labels[labels >= 0].clip(max=model.num_classes), predictions[labels >= 0]), 1)
        return counts

    def draw(self, kept: dict[str, list[Any]], model: Method) -> Figure | None:
        if "target" not in kept:
            return None
        if model.task.name == "regression":
            values, labels = np.hsplit(_merged(kept["target"], _MAX_POINTS), 2)
            return value_figures.predicted_against_true(values, labels, model.output_names) if len(values) else None
        counts = np.sum(kept["target"], axis=0)
        if not counts.any():
            return None
        if model.task.name == "multiclass":
            return figures.confusion(counts, model.output_names)
        precision, recall = counts[0] / counts[1:].clip(min=1)
        return figures.class_bars({"precision": precision, "recall": recall}, model.output_names, "On the target", True)


class ClassDistribution(Plot):
    """How the target's predictions spread over classes, tags or values, beside the source's labels.

    It shows a collapse.
    """

    name = "classes"

    def keep(self, kept: Any, outputs: Outputs, model: Method) -> Any:
        is_source = outputs.domain == "source"
        if model.task.name == "regression":
            return _sampled(kept, outputs.labels if is_source else outputs.logits, _MAX_POINTS, model)
        if model.task.name == "multilabel":
            counts = (outputs.labels >= 0.5 if is_source else outputs.logits >= 0).sum(0).cpu().numpy()
        else:
            classes = outputs.labels if is_source else outputs.logits.argmax(1)
            counts = np.bincount(classes.cpu().numpy(), minlength=len(model.output_names))
        return np.append(counts, len(outputs.logits)) + (0 if kept is None else kept)

    def draw(self, kept: dict[str, list[Any]], model: Method) -> Figure | None:
        titles = {"source": "source labels", "target": "target predictions"}
        by_title = {title: kept[domain] for domain, title in titles.items() if domain in kept}
        if not by_title:
            return None
        if model.task.name == "regression":
            samples = {title: _merged(ranks, _MAX_POINTS) for title, ranks in by_title.items()}
            return value_figures.histograms(samples, model.output_names)
        totals = {title: np.sum(ranks, axis=0) for title, ranks in by_title.items()}
        shares = {title: counts[:-1] / counts[-1] for title, counts in totals.items()}
        return figures.class_bars(shares, model.output_names, "Share of samples", shares=True)


class ClassWeights(Plot):
    """The weight that a method such as IWAN or PADA gives each source class. Other methods draw nothing."""

    name = "class_weights"

    def draw(self, kept: dict[str, list[Any]], model: Method) -> Figure | None:
        weights = np.array(list(getattr(model, "class_weights", {}).values()))
        if np.isnan(weights).all():
            return None
        return figures.class_bars({"weight": weights}, model.class_names, "Mean source weight", shares=False)


def _sampled(kept: Any, new: Tensor, limit: int, model: Method) -> tuple[np.random.Generator, np.ndarray]:
    """Each row gets a random key. Those with the smallest keys are a uniform sample of all that were seen."""
    generator, rows = kept or (np.random.default_rng(model.global_rank), np.empty((0, new.shape[1] + 1)))
    keyed = np.column_stack([generator.random(len(new)), new.cpu().numpy()])
    return generator, _first(np.concatenate([rows, keyed]), limit)


def _merged(by_rank: list[Any], limit: int) -> np.ndarray:
    return _first(np.concatenate([rows for _, rows in by_rank]), limit)[:, 1:]


def _first(rows: np.ndarray, limit: int) -> np.ndarray:
    return rows[rows[:, 0].argsort()[:limit]] if len(rows) > limit else rows
