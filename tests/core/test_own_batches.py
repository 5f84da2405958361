"""Batches from users' own loaders."""

import pytest
import torch
from lightning.pytorch.demos.boring_classes import BoringModel
from lightning.pytorch.utilities import CombinedLoader
from torch.utils.data import DataLoader, StackDataset, TensorDataset

from lightning_da import CORAL, DANN, MCD
from lightning_da.callbacks import LabelFreeScores
from lightning_da.errors import UsageError
from tests.toys import assert_same_state, blob_data, blobs, small, trainer

X, Y = blobs(32).tensors
X_TARGET = blobs(32, shift=1.0, seed=1).tensors[0]


def loader(*tensors, batch_size=8):
    return DataLoader(TensorDataset(*tensors), batch_size=batch_size)


FORMS = {
    "dict of loaders": lambda: {"target": loader(X_TARGET), "source": loader(X, Y)},
    "list of loaders": lambda: [loader(X, Y), loader(X_TARGET)],
    "combined": lambda: CombinedLoader({"source": loader(X, Y), "target": loader(X_TARGET)}, "min_size"),
    "bare target": lambda: {"source": loader(X, Y), "target": DataLoader(X_TARGET, batch_size=8)},
    "labelled target": lambda: {"source": loader(X, Y), "target": loader(X_TARGET, Y.flip(0) + 99.5)},
    "dict batches": lambda: DataLoader(StackDataset(x_source=X, y_source=Y, x_target=X_TARGET), batch_size=8),
    "whole floats": lambda: loader(X, Y.float(), X_TARGET),
    "column of labels": lambda: loader(X, Y[:, None], X_TARGET),
}


def trained_on(loaders):
    """Each loader draws a seed when it starts, so two of them would give other dropout masks than one."""
    model = small(DANN, bottleneck="fc16 bn relu", discriminator="fc8 relu")
    trainer(max_steps=4).fit(model, loaders)
    return model


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_batch_trains_the_same_model(form):
    assert_same_state(trained_on(FORMS[form]()), trained_on(loader(X, Y, X_TARGET)))


@pytest.mark.parametrize(
    ("labels", "message"),
    [(Y + 0.25, "one is 0.25"), (Y / 0, "one is nan"), (torch.eye(3)[Y], r"shape \(8, 3\)")],
    ids=["fractions", "nan", "one-hot"],
)
def test_labels_that_are_not_class_indices_are_refused(labels, message):
    with pytest.raises(UsageError, match=message):
        trained_on(loader(X, labels, X_TARGET))
    with pytest.raises(UsageError, match=message):
        trainer().validate(small(DANN), loader(X, labels), verbose=False)


@pytest.mark.parametrize(
    "loaders",
    [
        {"source": loader(X), "target": loader(X_TARGET)},
        {"source": loader(X, Y), "target": loader(X_TARGET), "other": loader(X_TARGET)},
        loader(X, Y),
    ],
    ids=["no labels", "a third loader", "no target"],
)
def test_other_batches_are_refused_with_their_outline(loaders):
    with pytest.raises(UsageError, match=r"must be three tensors.*but got .*Tensor"):
        trained_on(loaders)


@pytest.mark.parametrize("method", [CORAL, MCD], ids=["covariance", "batch norm"])
def test_a_last_batch_of_one_sample_is_named(method):
    loaders = {"source": loader(X, Y), "target": loader(X_TARGET[:17])}
    with pytest.raises(UsageError, match=r"one sample in x_target.*drop_last=True"):
        trainer(max_steps=4).fit(small(method), loaders)


def test_overfit_batches_is_refused_where_batches_never_repeat():
    with pytest.raises(UsageError, match="overfit_batches"):
        trainer(max_steps=4, overfit_batches=2).fit(small(DANN), blob_data())


def test_label_free_scores_work_on_own_loaders_or_say_why_not():
    def validated(model, loaders):
        return trainer(callbacks=[LabelFreeScores()]).validate(model, loaders, verbose=False)

    assert "val/bnm" in validated(small(DANN), {"source": loader(X, Y), "target": loader(X_TARGET)})[0]
    with pytest.raises(UsageError, match='no validation loader called "target"'):
        validated(small(DANN), {"lab": loader(X, Y), "field": loader(X_TARGET)})
    with pytest.raises(UsageError, match="BoringModel is none"):
        validated(BoringModel(), None)
