"""A trained model's predictions for whatever a user has, without a Trainer."""

from contextlib import nullcontext
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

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
    """The table of predictions, with each sample's id.

    Args:
        model: A model, a checkpoint, or the folder that `adapt` wrote. One from a file uses a GPU if there is one.
        data: Anything that `Method.predict` takes.
        out: A CSV file to write the table to.
        probabilities: Whether the table has a column for each class or tag.
        id_column: For a table, the column that names the rows. Default: as in training, or the table's own ids.
        decimal: For a table, the decimal mark, if it is ambiguous.
        text_encoder: Your own text encoder again, if the model was trained with one.
        overwrite: Whether a file that is already at `out` may be replaced.
    """
    path = None if out is None else Path(out).expanduser()
    if path is not None:
        check_free(path, overwrite)
        if any(_is_same_file(path, given) for given in (model, data)):
            raise UsageError(f"{path} is an input, and would be replaced. Choose another --out.")
    is_fast = False
    if not isinstance(model, Method):
        checkpoint = Path(model).expanduser()
        model = load(checkpoint / "model.ckpt" if checkpoint.is_dir() else checkpoint)
        model.to("cuda" if torch.cuda.is_available() else "cpu")
        is_fast = bool(model.data_info and model.data_info.image) and best_precision(model.device.type) == "bf16-mixed"
    if probabilities:
        model.task.check_probabilities()
    with torch.autocast(model.device.type, torch.bfloat16) if is_fast else nullcontext():
        values, ids = predictions_for(model, data, id_column=id_column, decimal=decimal, text_encoder=text_encoder)
    table = pd.DataFrame({"id": ids or range(len(values)), **prediction_columns(model, values, probabilities)})
    if path is not None:
        write_predictions(table, path)
    return table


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


def _is_same_file(path: Path, given: Any) -> bool:
    return isinstance(given, str | PathLike) and Path(given).expanduser().resolve() == path.resolve()
