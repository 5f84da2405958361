import math

import numpy as np
import pytest
import torch

from lightning_da.metrics import BNM, Accuracies, ClassAMI, DomainScores, InformationMaximization
from lightning_da.metrics.sampled import weighted_risks


def one_hot(labels, classes):
    return 100 * torch.eye(classes)[labels]


def test_accuracy_and_class_mean_accuracy_differ():
    result = Accuracies(2)(one_hot([0] * 100, 2), torch.tensor([0] * 90 + [1] * 10))
    assert result == pytest.approx({"accuracy": 0.9, "class_mean_accuracy": 0.5})


def test_absent_classes_and_unlabelled_samples_do_not_count_and_unknown_ones_are_errors():
    result = Accuracies(3)(one_hot([0, 2, 1, 1], 3), torch.tensor([0, 0, -1, 3]))
    open_set = {"known_accuracy": 0.5, "unknown_accuracy": 0, "h_score": 0}
    assert result == pytest.approx({"accuracy": 1 / 3, "class_mean_accuracy": 0.25, **open_set})
    assert Accuracies(3)(one_hot([0], 3), torch.tensor([-1])) == {}


@pytest.mark.parametrize(
    ("metric", "balanced", "collapsed"), [(InformationMaximization, math.log(4), 0), (BNM, math.sqrt(4 / 16), 1 / 4)]
)
def test_confidence_scores_at_their_extremes(metric, balanced, collapsed):
    assert metric(4)(one_hot(torch.arange(16) % 4, 4)) == pytest.approx(balanced)
    assert metric(4)(one_hot([1] * 16, 4)) == pytest.approx(collapsed, abs=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_confidence_scores_over_batches_equal_those_of_the_whole(seed):
    logits = 2 * torch.randn(50, 5, generator=torch.Generator().manual_seed(seed))
    information, bnm = InformationMaximization(5), BNM(5)
    for batch in logits.split(7):
        information.update(batch)
        bnm.update(batch)
    p, entropy = logits.softmax(1), lambda p: -(p * p.log()).sum(-1)
    torch.testing.assert_close(information.compute(), entropy(p.mean(0)) - entropy(p).mean())
    torch.testing.assert_close(bnm.compute(), torch.linalg.matrix_norm(p, "nuc") / 50)


def test_class_ami():
    clusters = torch.arange(300) % 3
    features = 10 * torch.eye(3)[clusters] + torch.randn(300, 3)

    def score(predictions):
        metric = ClassAMI(3, 3)
        metric.update(features, one_hot(predictions, 3))
        return metric.compute()

    assert score((clusters + 1) % 3) == pytest.approx(1)
    assert score(torch.randint(3, (300,))) == pytest.approx(0, abs=0.03)
    assert score([0] * 300) == 0


def test_the_kept_sample_is_bounded_even_and_independent_of_the_order():
    def kept(order):
        metric = ClassAMI(2, 1, max_samples=200)
        for ids in order.split(128):
            metric.update(ids[:, None].float(), torch.zeros(len(ids), 2), ids)
        return metric.kept("target")[:, 0]

    sample = kept(torch.arange(20_000))
    assert len(set(sample)) == len(sample) == 200
    assert np.bincount((sample // 5000).astype(int)).min() > 30
    assert np.bincount((sample % 4).astype(int)).min() > 30
    np.testing.assert_array_equal(kept(torch.randperm(20_000)), sample)


def test_weighted_risks():
    # wℓ = (1, 6), so Cov(wℓ, w) = 2.5, Var(w) = 1 and η = −2.5.
    assert weighted_risks(np.array([1.0, 2.0]), np.array([1.0, 3.0])) == pytest.approx((3.5, 1.0))
    assert weighted_risks(np.array([1.0, 2.0]), np.array([2.0, 2.0])) == pytest.approx((3.0, 3.0))


def domain_scores(shift):
    source, metric = torch.randn(2000, 1), DomainScores(1)
    metric.update(source, losses=3 + source[:, 0])
    metric.update(torch.randn(1000, 1) + shift)
    return metric.compute()


def test_importance_weighting_estimates_the_targets_risk():
    scores = domain_scores(0.7)
    assert scores["importance_weighted"] == pytest.approx(-3.7, abs=0.2)
    assert scores["dev"] == pytest.approx(-3.7, abs=0.15)


# For unit Gaussians two apart, the least error is Φ(−1) = 0.1587.
@pytest.mark.parametrize(("shift", "distance"), [(0, 0), (2, 2 * (1 - 2 * 0.1587)), (50, 2)])
def test_a_distance(shift, distance):
    assert domain_scores(shift)["a_distance"] == pytest.approx(distance, abs=0.12)
