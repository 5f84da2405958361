import numpy as np
import pytest
from sklearn.base import clone

from lightning_da.shallow import AutoAdapter, PropagatedLDA, graph
from lightning_da.shallow.layers import through
from lightning_da.shallow.linear import mean_drift
from tests.memory import needs_linux, peak_megabytes


def clusters(counts, width=150, shift=0.0, seed=0, noise=0.12):
    """Class means that do not depend on the seed, each moved in its own way by `shift`."""
    fixed, labels = np.random.default_rng(9), np.repeat(np.arange(len(counts)), counts)
    means, moves = fixed.normal(size=(2, 8, width)) / width**0.5
    means = means + shift * (np.roll(means, 1, axis=0) + moves)
    return (means[labels] + noise * np.random.default_rng(seed).normal(size=(len(labels), width))).astype("f"), labels


def unit(rows):
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def baseline(estimator, x, y):
    return np.mean(through(estimator.candidates_["source only"].head, estimator.transform(x)).argmax(1) == y)


def dense_graph(rows, neighbours):
    cosines, links = rows @ rows.T - 9 * np.eye(len(rows)), np.zeros((len(rows),) * 2)
    for row, values in enumerate(cosines):
        for column in np.argsort(-values)[:neighbours]:
            links[row, column] = max(values[column], 0) ** 3
    return (links + links.T) / (links + links.T).sum(1, keepdims=True)


def test_the_graph_in_chunks_equals_the_dense_one(monkeypatch):
    monkeypatch.setattr(graph, "_CHUNK_CELLS", 200)
    rows = unit(clusters([15, 20, 6])[0])
    np.testing.assert_allclose(graph.neighbour_graph(rows, 4).toarray(), dense_graph(rows, 4), atol=1e-5)


def test_propagated_lda_against_a_plain_loop():
    (source, y), (target, _) = clusters([20] * 3, 12, noise=0.3), clusters([30, 20, 5], 12, 0.5, 1, noise=0.3)
    x_s, x_t = unit(source), unit(target)

    def predict(x, labels, weights):
        means = np.array([np.average(x[labels == c], 0, weights[labels == c]) for c in range(3)])
        covariance = np.cov((x - means[labels]).T, aweights=weights, bias=True)
        inverse = np.linalg.inv(0.4 * covariance + 0.6 * np.trace(covariance) / 12 * np.eye(12))
        return np.array([[-(row - mean) @ inverse @ (row - mean) for mean in means] for row in x_t])

    links, logits = dense_graph(x_t, 10), predict(x_s, y, np.ones(60))
    for _ in range(5):
        spread = start = np.eye(3)[logits.argmax(1)]
        for _ in range(20):
            spread = 0.8 * links @ spread + 0.2 * start
        guesses = spread.argmax(1)
        weights = np.concatenate([np.full(60, 0.5 / 20), 1 / (np.bincount(guesses)[guesses] + 3)])
        logits = predict(np.vstack([x_s, x_t]), np.concatenate([y, guesses]), weights)
    estimator = PropagatedLDA(shrinkage=0.6).fit(source, y, target)
    ours, theirs = (x - x.mean(1, keepdims=True) for x in (estimator.scores(estimator.transform(target)), logits))
    np.testing.assert_allclose(ours / ours.std(), theirs / theirs.std(), atol=2e-3)


@pytest.mark.parametrize(
    "counts", [[40] * 6, [80, 80, 0, 0, 0, 0], [120, 60, 30, 15, 8, 6]], ids=["even", "partial", "tail"]
)
def test_clusters_are_followed_whatever_the_class_frequencies(counts):
    target, truth = clusters(counts, shift=0.7, seed=1)
    estimator = AutoAdapter().fit(*clusters([30] * 6), target)
    assert estimator.choice_ == "cluster ensemble"
    assert estimator.score(target, truth) >= min(baseline(estimator, target, truth) + 0.02, 1)


def test_without_clusters_the_graph_is_not_used():
    assert (
        AutoAdapter().fit(*clusters([200] * 2, noise=1), clusters([200] * 2, seed=1, noise=1)[0]).choice_
        == "self-training"
    )


def test_a_drift_is_found_and_a_change_of_frequencies_is_not_taken_for_one():
    (source, y), drift = clusters([1000] * 2, 20, noise=0.3), np.random.default_rng(3).normal(size=20).astype("f")
    assert np.linalg.norm(mean_drift(source, y, clusters([1900, 100], 20, seed=1, noise=0.3)[0])) < 0.1
    target = clusters([1000] * 2, 20, seed=1, noise=0.3)[0]
    assert np.linalg.norm(mean_drift(source, y, target + drift) - drift) < 0.1 * np.linalg.norm(drift)


def test_a_table_that_no_line_separates_gets_a_hidden_layer():
    x = np.random.default_rng(0).normal(size=(1200, 2))
    y = np.where(x.prod(1) > 0, "same", "mixed")
    assert AutoAdapter().fit(x[:600], y[:600], x[600:]).score(x[600:], y[600:]) > 0.93


@pytest.mark.parametrize("width", [5, 150, 1100])
def test_the_order_of_the_target_does_not_matter(width):
    source, target = clusters([20] * 3, width), clusters([30, 20, 10], width, 0.8, 1)[0]
    first, second = (clone(AutoAdapter()).fit(*source, rows) for rows in (target, target[::-1]))
    np.testing.assert_array_equal(first.scores(first.transform(target)), second.scores(second.transform(target)))


@pytest.mark.parametrize("width", [1, 200])
@pytest.mark.parametrize("fill", [np.zeros, np.random.default_rng(0).random])
def test_the_smallest_and_dullest_inputs(width, fill):
    estimator = AutoAdapter(allow_unknown=True).fit(fill((2, width)), [0, 1], fill((1, width)))
    assert estimator.choice_ == "source only"
    assert np.isfinite(estimator.scores(estimator.transform(fill((3, width))))).all()


def test_unknown_classes_are_told_by_their_distance():
    target, truth = clusters([30] * 6, seed=1, noise=0.05)
    estimator = AutoAdapter(allow_unknown=True).fit(*clusters([30] * 4, noise=0.05), target)
    rejected = estimator.novelty_.rejects(estimator.transform(target))
    assert not rejected[truth < 4].any()
    assert rejected[truth >= 4].mean() > 0.9


@needs_linux
def test_memory_is_far_below_the_square_of_the_rows():
    setup = """
import numpy as np
from lightning_da.shallow import PropagatedLDA
x = np.random.default_rng(0).normal(size=(20_000, 8))
"""
    # All similarities at once would take 1,600 MB.
    assert peak_megabytes(setup, "PropagatedLDA().fit(x[:40], x[:40, 0] > 0, x)") < 400
