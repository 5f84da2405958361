"""Batches from users' own loaders."""

import pytest
import torch
from lightning.pytorch.demos.boring_classes import BoringModel
from lightning.pytorch.utilities import CombinedLoader
from torch import nn
from torch.utils.data import DataLoader, StackDataset, TensorDataset
from transformers import BertConfig, BertForSequenceClassification, BertModel

from lightning_da import CORAL, DANN, MCD, AdaBN, SourceOnly, export
from lightning_da.callbacks import LabelFreeScores
from lightning_da.errors import UsageError
from tests.toys import TwoInputs, assert_same_state, blob_data, blobs, plain_backbone, small, trainer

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
    "dicts with labels": lambda: {
        "source": DataLoader(StackDataset(image=X, label=Y), batch_size=8),
        "target": DataLoader(StackDataset(image=X_TARGET, label=Y.flip(0)), batch_size=8),
    },
    "with row numbers": lambda: {"source": loader(X, Y, torch.arange(32)), "target": loader(X_TARGET)},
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
    [
        (Y + 0.25, "one is 0.25"),
        (Y / 0, "one is nan"),
        (torch.eye(4)[Y], r"shape \(8, 4\)"),
        (2 * torch.eye(3)[Y], "multilabel"),
    ],
    ids=["fractions", "nan", "too wide", "no probabilities"],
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
    with pytest.raises(UsageError, match=r"must be .x_source.*but got .*Tensor"):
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
    with pytest.raises(UsageError, match="validation_step must return"):
        validated(BoringModel(), None)


def test_soft_labels_are_matched_and_not_just_their_best_class():
    soft = 0.6 * torch.eye(3)[Y] + 0.4 / 3
    model = SourceOnly(backbone=plain_backbone(), num_classes=3, bottleneck="", lr=0.1)
    trainer(max_steps=200).fit(model, loader(X, soft))
    torch.testing.assert_close(model.eval()(X).softmax(1), soft, atol=0.12, rtol=0)


def test_two_views_are_further_samples():
    source = DataLoader(StackDataset(StackDataset(X, X + 0.1), Y), batch_size=8)
    target = DataLoader(StackDataset(StackDataset(X_TARGET, -X_TARGET), Y), batch_size=8)
    batches = [
        (torch.cat([x, x + 0.1]), y.repeat(2), torch.cat([x_target, -x_target]))
        for x, y, x_target in loader(X, Y, X_TARGET)
    ]
    model = trained_on({"source": source, "target": target})
    assert_same_state(model, trained_on(DataLoader(batches, batch_size=None)))
    assert (model.predict(source) == model.predict(X)).all()


def test_a_method_without_a_source_takes_the_targets_loader_alone():
    model = AdaBN.from_model(nn.Sequential(nn.BatchNorm1d(6), nn.Linear(6, 3)))
    trainer(max_epochs=1).fit(model, loader(X_TARGET, Y))
    torch.testing.assert_close(model.encoder.backbone.network[0].running_mean, X_TARGET.mean(0))


def test_signals_of_two_lengths_share_the_bottlenecks_statistics():
    model = small(DANN, backbone="cnn1d")
    batch_sizes = []
    model.encoder.bottleneck.register_forward_pre_hook(lambda _, x: batch_sizes.append(len(x[0])))
    trainer(max_steps=1).fit(model, {"source": loader(torch.randn(32, 50), Y), "target": loader(torch.randn(9, 80))})
    assert batch_sizes == [16]


BERT = BertConfig(vocab_size=20, hidden_size=16, num_hidden_layers=1, num_attention_heads=2, intermediate_size=16)


def texts(length, padding=0):
    """The class is in the first token."""
    ids = torch.randint(4, 20, (32, length), generator=torch.Generator().manual_seed(length))
    ids[:, 0] = Y + 1
    ids = nn.functional.pad(ids, (0, padding))
    return {"input_ids": ids, "attention_mask": (ids > 0).long()}


@pytest.mark.parametrize("method", [DANN, MCD])
def test_a_hugging_face_encoder_on_two_lengths(method):
    model = method(backbone=BertModel(BERT), num_classes=3, optimizer="adam", head="", lr=0.003)
    source = DataLoader(StackDataset(**texts(3), labels=Y), batch_size=16)
    target = DataLoader(StackDataset(**texts(4, padding=2)), batch_size=16)
    trainer(max_steps=60).fit(model, {"source": source, "target": target})
    assert (model.predict(texts(3)) == Y.numpy()).mean() > 0.9
    torch.testing.assert_close(model.eval()(texts(4, padding=5)), model(texts(4)), atol=1e-4, rtol=1e-4)


def test_a_trained_hugging_face_classifier_is_split_and_exported():
    trained = BertForSequenceClassification(BERT).eval()
    model = DANN.from_model(trained)
    export(model, "model.pt2", example=texts(4, padding=1))
    for network in (model.eval(), torch.export.load("model.pt2").module()):
        torch.testing.assert_close(network(texts(7, padding=2)), trained(**texts(7, padding=2)).logits)


def test_inputs_that_the_backbone_cannot_take_are_named():
    dicts = DataLoader(StackDataset(left=X, middle=X, label=Y), batch_size=8)
    with pytest.raises(UsageError, match="backbone of your own"):
        trainer(max_steps=1).fit(small(SourceOnly), dicts)
    with pytest.raises(UsageError, match="TwoInputs takes left, right"):
        trainer(max_steps=1).fit(small(SourceOnly, backbone=TwoInputs()), dicts)
