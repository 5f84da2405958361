"""Predicting "unknown", from the logits to the files."""

import pandas as pd
import pytest
import torch

from lightning_da import DANN, OVANet, SourceOnly
from lightning_da.callbacks import (
    ClassDistribution,
    ConfusionMatrix,
    FeatureProjection,
    LabelFreeScores,
    PredictionWriter,
)
from lightning_da.metrics import Accuracies
from tests.toys import blob_data, blobs, small, trainer

OPEN = blobs(40, seed=1, classes=4)


def test_h_score():
    metric = Accuracies(2)
    metric.update(torch.eye(3)[[0, 0, 0, 2, 1, 2, 2, 2, 2, 0]], torch.tensor([0, 0, 0, 0, 1, 1, 2, 2, 5, 2]))
    scores = metric.compute()
    assert (scores["known_accuracy"], scores["unknown_accuracy"]) == (0.625, 0.75)
    assert scores["h_score"] == pytest.approx(15 / 22)


def test_the_threshold_is_on_the_closed_probability():
    x = 5 * torch.randn(300, 6)
    rejecting = small(SourceOnly, unknown_threshold=0.42).eval()
    confidence, classes = rejecting.head(rejecting.encoder(x)).softmax(1).max(1)
    assert 0 < (confidence < 0.42).sum() < 300
    assert torch.equal(rejecting(x).argmax(1), torch.where(confidence < 0.42, 3, classes))


@pytest.mark.parametrize(("first", "name"), [("a", "unknown"), ("Unknown", "unknown (no source class)")])
def test_unknown_reaches_the_file_and_the_pictures(first, name, tmp_path):
    data, model = blob_data(target=OPEN, class_names=[first, "b", "c"]), small(OVANet)
    plots = [ConfusionMatrix("."), ClassDistribution("."), FeatureProjection(folder=".")]
    runner = trainer(
        max_steps=60, check_val_every_n_epoch=15, callbacks=[*plots, LabelFreeScores(), PredictionWriter()]
    )
    runner.fit(model, data)
    runner.predict(model, data)
    rejected = model.eval()(OPEN.tensors[0]).argmax(1) == 3
    assert rejected.any()
    assert (pd.read_csv("predictions.csv").label == name).tolist() == rejected.tolist()
    assert len(list(tmp_path.glob("*.png"))) == 3


def test_a_closed_set_method_says_so():
    with pytest.warns(UserWarning, match='DANN never predicts "unknown"'):
        scores = trainer().test(small(DANN), blob_data(target=OPEN), verbose=False)[0]
    assert scores["test/target_h_score"] == 0
