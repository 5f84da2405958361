"""A trained model's predictions for whatever a user has, without a Trainer."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from lightning_da.callbacks.predictions import check_free, prediction_columns, write_predictions
from lightning_da.core import Method
from lightning_da.core.batch import to_device
from lightning_da.datamodules.any_data import batches_of
from lightning_da.errors import UsageError, some
from lightning_da.loading import load
from lightning_da.networks import evaluating
from lightning_da.networks.inputs import map_tensors
from lightning_da.workflows.environment import best_precision
from lightning_da.workflows.mask_prediction import mask_table, masks_for


class Predictions(NamedTuple):
    """Each sample's logits or values, and its id unless that is its row number."""

    values: Tensor
    ids: list[str] | None


def predict(
    model: str | PathLike[str] | Method,
    data: Any,
    out: str | PathLike[str] | None = None,
    *,
    probabilities: bool = False,
    id_column: str | None = None,
    decimal: str | None = None,
    text_encoder: str | None = None,
    overwrite: bool = False,
) -> pd.DataFrame:
    """The table of predictions, with each sample's id. For segmentation it has each class's share of each image.

    Args:
        model: A model, a checkpoint, or the folder that `adapt` wrote. One from a file uses a GPU if there is one.
        data: Anything that `Method.predict` takes.
        out: A CSV file to write the table to. For segmentation, the folder to write a mask for each image to.
        probabilities: Whether the table has a column for each class or tag.
        id_column: For a table, the column that names the rows. Default: as in training, or the table's own ids.
        decimal: For a table, the decimal mark, if it is ambiguous.
        text_encoder: Your own text encoder again, if the model was trained with one.
        overwrite: Whether a file that is already at `out` may be replaced.
    """
    path = None if out is None else Path(out).expanduser()
    _check_no_input(path, model, data)
    with _ready(model) as model:
        if probabilities:
            model.task.check_probabilities()
        if model.task.name == "segmentation":
            if id_column or decimal or text_encoder:
                raise UsageError("The model segments images, so it takes no id_column, decimal or text_encoder.")
            return mask_table(model, data, path, overwrite)
        if path is not None:
            check_free(path, overwrite)
        values, ids = predictions_for(model, data, id_column=id_column, decimal=decimal, text_encoder=text_encoder)
    table = pd.DataFrame({"id": ids or range(len(values)), **prediction_columns(model, values, probabilities)})
    if path is not None:
        write_predictions(table, path)
    return table


def predict_command(model: str, data: str, out: str | None, **options: Any) -> None:
    """`lightning-da predict MODEL DATA`, where the default of `out` depends on the model's task."""
    with _ready(model) as loaded:
        out = out or default_output(loaded)
        _check_no_input(Path(out).expanduser(), model)
        table = predict(loaded, data, out, **options)
    print(f"Wrote {len(table)} {'masks' if 'mask' in table else 'predictions'} to {out}")


def default_output(model: Method) -> str:
    return "predictions" if model.task.name == "segmentation" else "predictions.csv"


def answers_for(model: Method, data: Any) -> np.ndarray:
    if model.task.name == "segmentation":
        return masks_for(model, data)
    return model.task.answers(predictions_for(model, data).values, model.output_names)


def predictions_for(model: Method, data: Any, **table_options: str | None) -> Predictions:
    batches, ids = batches_of(data, model.data_info, model.preprocess.image, model.task.name, **table_options)
    values = []
    with torch.no_grad(), evaluating(model):
        for x in batches:
            values.append(model(map_tensors(lambda tensor: to_device(tensor, model.device), x)).float().cpu())
    if not values:
        raise UsageError("The data has no samples to predict.")
    result = torch.cat(values)
    if (rows := result.isnan().any(1).nonzero()[:, 0]).numel():
        raise UsageError(
            f"The predictions for rows {some(rows.tolist())} (from 0) are NaN. Look for NaN in the inputs."
        )
    return Predictions(result, ids)


@contextmanager
def _ready(model: str | PathLike[str] | Method) -> Iterator[Method]:
    """A model as it is, or one from a file on the best device and, for images, in the fastest sound precision."""
    if isinstance(model, Method):
        yield model
        return
    checkpoint = Path(model).expanduser()
    model = load(checkpoint / "model.ckpt" if checkpoint.is_dir() else checkpoint)
    model.to("cuda" if torch.cuda.is_available() else "cpu")
    is_fast = bool(model.data_info and model.data_info.image) and best_precision(model.device.type) == "bf16-mixed"
    with torch.autocast(model.device.type, torch.bfloat16) if is_fast else nullcontext():
        yield model


def _check_no_input(path: Path | None, *inputs: Any) -> None:
    files = [Path(given).expanduser().resolve() for given in inputs if isinstance(given, str | PathLike)]
    if path is not None and path.resolve() in files:
        raise UsageError(f"{path} is an input, and would be replaced. Choose another --out.")
