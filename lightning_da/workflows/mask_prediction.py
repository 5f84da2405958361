"""A segmentation model's masks for whatever a user has, without a Trainer."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from lightning_da.callbacks.masks import check_free_folder, mask_names, mask_values
from lightning_da.core import Method
from lightning_da.core.pixel_outputs import features_and_masks
from lightning_da.datamodules.any_images import WholeImages, whole_images
from lightning_da.errors import UsageError
from lightning_da.files.masks import write_mask
from lightning_da.networks import evaluating


def masks_for(model: Method, data: Any) -> np.ndarray:
    """Class indices of shape (images, height, width), or an array of such masks if their sizes differ."""
    masks = list(_masks(model, _images(model, data)))
    if len({mask.shape for mask in masks}) == 1:
        return np.stack(masks)
    return np.fromiter(masks, dtype=object)


def mask_table(model: Method, data: Any, folder: Path | None, overwrite: bool) -> pd.DataFrame:
    """Each image's id, its mask's file if there is a `folder` to write to, and each class's share of its pixels."""
    given = _images(model, data)
    names = None if given.files is None else mask_names(given.files)
    if folder is not None:
        check_free_folder(folder, overwrite)
        _check_apart(folder, given)
    rows = []
    for row, mask in enumerate(_masks(model, given)):
        cells: dict[str, Any] = {"id": row if given.files is None else given.files[row]}
        if folder is not None:
            path = folder / (f"{row}.png" if names is None else names[row])
            write_mask(path, mask, mask_values(model))
            cells["mask"] = str(path)
        areas = torch.from_numpy(mask).flatten().bincount(minlength=model.num_classes).tolist()
        shares = {f"share_{name}": area / mask.size for name, area in zip(model.class_names, areas, strict=True)}
        rows.append(cells | shares)
    return pd.DataFrame(rows)


def _images(model: Method, data: Any) -> WholeImages:
    given = whole_images(data, model.preprocess.image)
    if given.files is not None and (model.data_info is None or model.data_info.input_dtype != "uint8"):
        raise UsageError(
            "The model was trained on images that you prepared, so it cannot read files. Prepare them in the same "
            "way, and give the tensors, a Dataset or a DataLoader."
        )
    return given


def _masks(model: Method, given: WholeImages) -> Iterator[np.ndarray]:
    row = -1
    for row, image in enumerate(given.images):
        with torch.no_grad(), evaluating(model):
            features, masks = features_and_masks(model, image[None])
        if not features.isfinite().all():
            raise UsageError(f"The prediction for image {row} (from 0) is NaN. Look for NaN in the inputs.")
        yield masks[0].cpu().numpy()
    if row < 0:
        raise UsageError("The data has no images to predict.")


def _check_apart(folder: Path, given: WholeImages) -> None:
    if any(folder.resolve() in (given.root / file).resolve().parents for file in given.files or ()):
        raise UsageError(f"{folder} holds the images, which the masks could replace. Choose another --out.")
