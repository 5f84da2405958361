"""Each task's loss, scale, intervals and scores, against values that are worked out independently."""

import math

import numpy as np
import pytest
import torch
from sklearn import metrics
from torch import nn

from lightning_da.metrics import RegressionScores, TagScores
from lightning_da.tasks import Multilabel, Regression

NAN = math.nan


@pytest.mark.parametrize(("centre", "spread"), [(0, 1), (5e6, 3e4), (0, 1e-25), (-3e25, 1e25)])
def test_the_scale_is_that_of_all_labels_seen(centre, spread):
    labels = (centre + spread * torch.randn(90, 2, dtype=torch.float64)).sort(0).values.float()
    labels[::7, 1] = NAN
    task = Regression(2)
    for batch in labels.split([2, 30, 8, 50]):
        task.observe(batch, None)
    exact = labels.double().numpy()
    np.testing.assert_allclose(task.mean, np.nanmean(exact, 0), rtol=0, atol=1e-4 * spread)
    np.testing.assert_allclose(task.scale, np.nanstd(exact, 0), rtol=1e-4)


def test_a_trained_layer_predicts_the_same_on_the_new_scale():
    task = Regression(2)
    layer = nn.Linear(5, 2)
    x = torch.randn(9, 5)
    before = layer(x).detach()
    for _ in range(3):
        task.observe(3 + 0.1 * torch.randn(16, 2), layer)
    assert task.scale.max() < 0.2
    torch.testing.assert_close(task.predictions(layer(x)), before)


def test_hubers_loss_on_standardised_values_skips_unknown_ones():
    task = Regression(1)
    task.observe(torch.tensor([[90.0], [110.0]]), None)
    outputs = torch.tensor([[0.0], [0.0], [7.0]], requires_grad=True)
    loss = task.loss(outputs, torch.tensor([[105.0], [130.0], [NAN]]))
    assert loss.item() == pytest.approx((0.5**2 / 2 + (3 - 0.5) + 0) / 3)
    assert torch.autograd.grad(loss, outputs)[0].flatten().tolist() == pytest.approx([-0.5 / 3, -1 / 3, 0])


def test_the_tags_loss_is_their_log_likelihood():
    task = Multilabel(2)
    logits = torch.tensor([[math.log(3), 0.0], [0.0, math.log(4)]], requires_grad=True)
    assert task.loss(logits, torch.tensor([[1.0, 0.0], [1.0, 0.0]])).item() == pytest.approx(
        -math.log(0.75 * 0.5 * 0.5 * 0.2) / 2
    )
    partly_known = task.as_labels(torch.tensor([[1, -1], [-1, 0]]))
    (gradient,) = torch.autograd.grad(task.loss(logits, partly_known), logits)
    torch.testing.assert_close(gradient, torch.tensor([[-0.25, 0], [0, 0.8]]) / 2)


def test_the_interval_is_the_conformal_quantile():
    task = Regression(1)
    task.calibrate(torch.zeros(8, 1), torch.arange(1.0, 9)[:, None])
    assert np.isnan(task.columns(torch.zeros(1, 1), ["y"])["low"]).all()
    task.calibrate(torch.zeros(19, 1), -torch.arange(1.0, 20)[:, None])
    columns = task.columns(torch.tensor([[100.0]]), ["y"])
    assert {name: column.item() for name, column in columns.items()} == {"value": 100, "low": 82, "high": 118}


@pytest.mark.parametrize("seed", range(3))
def test_regression_scores_equal_scikit_learns(seed):
    torch.manual_seed(seed)
    labels = 1e4 + torch.randn(200, 3) * torch.tensor([1, 10, 100])
    values = labels + torch.randn(200, 3)
    metric = RegressionScores(3)
    for batch in zip(values.split(64), labels.split(64), strict=True):
        metric.update(*batch)
    metric.update(torch.ones(4, 3), torch.full((4, 3), NAN))
    pair = (labels.double(), values.double())
    expected = {
        "rmse": metrics.root_mean_squared_error(*pair),
        "mae": metrics.mean_absolute_error(*pair),
        "r2": metrics.r2_score(*pair),
    }
    assert metric.compute() == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_tag_scores_equal_scikit_learns(seed):
    torch.manual_seed(seed)
    labels = (torch.rand(300, 4) < torch.tensor([0.05, 0.2, 0.5, 0.8])).float()
    logits = 3 * (labels - 0.5) + 2 * torch.randn(300, 4)
    metric = TagScores(4)
    for batch in zip(logits.split(64), labels.split(64), strict=True):
        metric.update(*batch)
    metric.update(torch.ones(4, 4), torch.full((4, 4), NAN))
    scores = metric.compute()
    average_precision = metrics.average_precision_score(labels, logits)
    assert scores.pop("mean_average_precision") == pytest.approx(average_precision, abs=0.005)
    expected = {
        "accuracy": 1 - metrics.hamming_loss(labels, logits >= 0),
        "micro_f1": metrics.f1_score(labels, logits >= 0, average="micro"),
        "macro_f1": metrics.f1_score(labels, logits >= 0, average="macro"),
    }
    assert scores == pytest.approx(expected)


@pytest.mark.parametrize("metric", [RegressionScores, TagScores])
def test_without_labels_there_is_no_score(metric):
    scores = metric(2)
    scores.update(torch.ones(3, 2), torch.full((3, 2), NAN))
    assert scores.compute() == {}
