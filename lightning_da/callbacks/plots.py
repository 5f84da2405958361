"""Callbacks that draw a figure from each test, or from validation, into TensorBoard and a PNG file."""

import warnings
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from lightning import Callback, Trainer
from lightning.pytorch.loggers import TensorBoardLogger
from matplotlib.figure import Figure

from lightning_da.callbacks import figures
from lightning_da.core import Method, Outputs
from lightning_da.core.ranks import gather_objects


class Plot(Callback):
    """Draws at the last validation of a fit, and at every `validate` and `test`.

    Args:
        folder: Where the PNG goes. Default: `plots` in the run's log folder.
        every_n_epochs: Also draw at the validation of every so many epochs.
    """

    name: ClassVar[str]

    def __init__(self, folder: str | Path | None = None, every_n_epochs: int | None = None) -> None:
        self.folder, self.every_n_epochs = folder, every_n_epochs
        self._kept: dict[str, Any] = {}
        self._last: list[dict[str, Any]] | None = None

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
    """A t-SNE map of the encoder's features, by domain and by class. It needs both domains, so only validation draws.

    Args:
        max_samples: The most points per domain.
    """

    name = "features"

    def __init__(self, max_samples: int = 1000, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.max_samples = max_samples

    def keep(self, kept: Any, outputs: Outputs, model: Method) -> Any:
        classes = outputs.labels if outputs.domain == "source" else outputs.logits.argmax(1)
        generator, rows = kept or (np.random.default_rng(model.global_rank), np.empty((0, model.num_features + 2)))
        new = torch.cat([classes[:, None], outputs.features], dim=1).cpu().numpy()
        # The rows with the smallest random keys are a uniform sample of all that were seen.
        return generator, self._first(np.concatenate([rows, np.column_stack([generator.random(len(new)), new])]))

    def draw(self, kept: dict[str, list[Any]], model: Method) -> Figure | None:
        if not {"source", "target"} <= kept.keys():
            return None
        sides = [self._first(np.concatenate([rows for _, rows in kept[domain]])) for domain in ("source", "target")]
        features, classes = [rows[:, 2:] for rows in sides], [rows[:, 1].astype(int) for rows in sides]
        return figures.projection(features, classes, model.output_names)

    def _first(self, rows: np.ndarray) -> np.ndarray:
        return rows[rows[:, 0].argsort()[: self.max_samples]] if len(rows) > self.max_samples else rows


class ConfusionMatrix(Plot):
    """True against predicted classes on the target, if it has labels."""

    name = "confusion"

    def keep(self, kept: Any, outputs: Outputs, model: Method) -> Any:
        counts = np.zeros((model.num_classes + 1, len(model.output_names)), dtype=np.int64) if kept is None else kept
        labels, predictions = outputs.labels.cpu().numpy(), outputs.logits.argmax(1).cpu().numpy()
        np.add.at(counts, (labels[labels >= 0].clip(max=model.num_classes), predictions[labels >= 0]), 1)
        return counts

    def draw(self, kept: dict[str, list[Any]], model: Method) -> Figure | None:
        counts = np.sum(kept.get("target", 0), axis=0)
        return figures.confusion(counts, model.output_names) if counts.any() else None


class ClassDistribution(Plot):
    """How the target's predictions spread over the classes, beside the source's labels. It shows a collapse."""

    name = "classes"

    def keep(self, kept: Any, outputs: Outputs, model: Method) -> Any:
        classes = outputs.labels if outputs.domain == "source" else outputs.logits.argmax(1)
        return np.bincount(classes.cpu().numpy(), minlength=len(model.output_names)) + (0 if kept is None else kept)

    def draw(self, kept: dict[str, list[Any]], model: Method) -> Figure | None:
        titles = {"source": "source labels", "target": "target predictions"}
        counts = {title: np.sum(kept[domain], axis=0) for domain, title in titles.items() if domain in kept}
        shares = {title: count / count.sum() for title, count in counts.items()}
        return figures.class_bars(shares, model.output_names, "Share of samples", shares=True) if shares else None


class ClassWeights(Plot):
    """The weight that a method such as IWAN or PADA gives each source class. Other methods draw nothing."""

    name = "class_weights"

    def draw(self, kept: dict[str, list[Any]], model: Method) -> Figure | None:
        weights = np.array(list(getattr(model, "class_weights", {}).values()))
        if np.isnan(weights).all():
            return None
        return figures.class_bars({"weight": weights}, model.class_names, "Mean source weight", shares=False)
