"""Callbacks for segmentation: one writes the predicted masks, and one draws a few."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path, PurePath
from typing import Any

import numpy as np
import torch
from lightning import Callback, Trainer
from lightning.pytorch.utilities import rank_zero_info
from matplotlib.figure import Figure
from torch import Tensor

from lightning_da.callbacks import figures
from lightning_da.callbacks.plots import Plot
from lightning_da.core import Method, Outputs
from lightning_da.core.own_batches import eval_batch
from lightning_da.core.pixel_outputs import features_and_masks
from lightning_da.core.restoring import restore
from lightning_da.errors import UsageError, some
from lightning_da.files.masks import Code, write_mask
from lightning_da.networks import evaluating

_DRAWN_SIDE = 384


class MaskWriter(Callback):
    """Writes a PNG for each image of `predict`, with the image's name and size and the values of the source's masks.

    Args:
        folder: Where the masks go.
        overwrite: Whether masks that are already there may be replaced.
    """

    def __init__(self, folder: str | Path = "predictions", overwrite: bool = False) -> None:
        self.folder = Path(folder)
        self.overwrite = overwrite

    def setup(self, trainer: Trainer, model: Any, stage: str) -> None:
        if model.task.name != "segmentation":
            raise UsageError(f"MaskWriter is for segmentation, and the task is {model.task.name}.")

    def on_predict_start(self, trainer: Trainer, model: Any) -> None:
        data = getattr(trainer, "datamodule", None)
        self._names = mask_names(data.target_ids() if data is not None and hasattr(data, "target_ids") else [])
        self._seen = 0
        check_free_folder(self.folder, self.overwrite)
        trainer.strategy.barrier()  # No rank may take another's first mask for an earlier run's.

    def on_predict_batch_end(self, trainer: Trainer, model: Any, outputs: Any, *args: Any, **kwargs: Any) -> None:
        _, _, masks, _, rows = Outputs(*outputs)
        if rows is None:  # A user's own loader, whose samples Lightning deals out to the ranks in turn.
            rows = (self._seen + torch.arange(len(masks))) * trainer.world_size + trainer.global_rank
            self._seen += len(masks)
        for row, mask in zip(rows.tolist(), masks.cpu().numpy(), strict=True):
            write_mask(self.folder / (self._names[row] if self._names else f"{row}.png"), mask, mask_values(model))

    def on_predict_end(self, trainer: Trainer, model: Any) -> None:
        trainer.strategy.barrier()
        rank_zero_info(f"Wrote the masks to {self.folder}")


class MaskComparison(Plot):
    """Draws a few target images, each beside its source-only mask, its adapted mask and any true mask.

    Args:
        source_only: The checkpoint of a model trained on the source alone. Without it, that column is left out.
        count: The number of images.
    """

    name = "masks"
    tasks = ("segmentation",)

    def __init__(self, source_only: str | Path | None = None, count: int = 4, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if count < 1:
            raise UsageError(f"count is {count}. Draw at least one image.")
        self.source_only = source_only
        self.count = count
        self._baseline: Method | None = None

    def setup(self, trainer: Trainer, model: Any, stage: str) -> None:
        super().setup(trainer, model, stage)
        if self.source_only is not None:
            with torch.random.fork_rng(devices=[]):  # Building it must not change the run.
                self._baseline = restore(self.source_only)
            if (self._baseline.task.name, self._baseline.num_classes) != (model.task.name, model.num_classes):
                raise UsageError(f"{self.source_only} is no segmentation model with {model.num_classes} classes.")

    def on_validation_batch_end(
        self, trainer: Trainer, model: Any, outputs: Any, batch: Any, *_: Any, **__: Any
    ) -> None:
        if outputs.domain not in ("", "target"):
            return
        kept = self._kept.setdefault("target", [])
        samples = zip(eval_batch(batch).x, outputs.logits, outputs.labels, strict=True)
        for image, mask, truth in list(samples)[: self.count - len(kept)]:
            kept.append((image.cpu(), mask.cpu(), truth.cpu()))

    def draw(self, kept: dict[str, list[Any]], model: Method) -> Figure | None:
        samples = [sample for of_rank in kept.get("target", []) for sample in of_rank][: self.count]
        if not samples:
            return None
        images, masks, truths = zip(*samples, strict=True)
        columns: dict[str, Sequence[Tensor]] = {}
        if self._baseline is not None:
            with torch.no_grad(), evaluating(self._baseline):
                columns["Source only"] = [features_and_masks(self._baseline, image[None])[1][0] for image in images]
        columns[type(model).__name__] = masks
        if any(truth.max() >= 0 for truth in truths):
            columns["True mask"] = truths
        drawn = {title: [_thinned(mask).numpy() for mask in column] for title, column in columns.items()}
        return figures.mask_columns([_as_picture(image) for image in images], drawn, model.class_names)


def mask_values(model: Method) -> list[Code]:
    """What each class is written as: its value in the source's masks, or else its index."""
    return (model.data_info and model.data_info.mask_values) or list(range(model.num_classes))


def mask_names(images: Sequence[str]) -> list[str]:
    """Each image's path as a PNG within the folder of masks. Images that differ only in their extension keep it."""
    paths = [_inside(PurePath(image)) for image in images]
    uses = Counter(str(path.with_suffix("")).casefold() for path in paths)
    stems = [path if uses[str(path.with_suffix("")).casefold()] > 1 else path.with_suffix("") for path in paths]
    return [f"{stem.as_posix()}.png" for stem in stems]


def check_free_folder(folder: Path, overwrite: bool) -> None:
    if folder.is_file() or folder.suffix.lower() in (".csv", ".png"):
        raise UsageError(f"{folder} names a file, but masks are written to a folder. Choose another name.")
    if not overwrite and folder.is_dir() and (inside := sorted(path.name for path in folder.iterdir())):
        raise UsageError(f"{folder} already holds {some(inside, 3)}. Choose another folder, or pass --overwrite.")


def _inside(path: PurePath) -> PurePath:
    """Without the parts that would lead out of a folder."""
    return PurePath(*(part for part in path.parts if part not in (path.anchor, "..")))


def _thinned(pixels: Tensor) -> Tensor:
    step = max(max(pixels.shape[-2:]) // _DRAWN_SIDE, 1)
    return pixels[..., ::step, ::step]


def _as_picture(image: Tensor) -> np.ndarray:
    """(height, width, 3) from 0 to 1. Floats were normalised in some way, so they are stretched."""
    pixels = _thinned(image if len(image) == 3 else image[:1].expand(3, -1, -1)).float()
    if image.dtype == torch.uint8:
        return (pixels / 255).permute(1, 2, 0).numpy()
    pixels = pixels - pixels.min()
    return (pixels / pixels.max().clamp(min=1e-12)).permute(1, 2, 0).numpy()
