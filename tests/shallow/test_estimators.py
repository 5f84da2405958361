import tracemalloc

import numpy as np
import pytest
import scipy.linalg
from scipy.spatial.distance import cdist, pdist
from sklearn.base import clone

from lightning_da.errors import UsageError
from lightning_da.shallow import JDA, JGSA, TCA


def domains(rows=30, seed=0, spread=0.8):
    random, labels = np.random.default_rng(seed), np.arange(rows) % 3
    source, target = (2 * np.eye(6)[labels] + spread * random.normal(size=(rows, 6)) for _ in range(2))
    return source, labels, target[:-4] + np.array([1, 0, 0, 2, 0, 0])


def unit(rows):
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def mmd_matrix(labels, guesses, n):
    e = np.concatenate([np.full(len(labels), 1 / len(labels)), np.full(n, -1 / n)])
    matrix = 3 * np.outer(e, e)
    for c in set(guesses):
        e = np.concatenate([(labels == c) / np.sum(labels == c), (guesses == c) / -np.sum(guesses == c)])
        matrix += np.outer(e, e)
    return matrix


@pytest.mark.parametrize("kernel", ["primal", "linear", "rbf"])
@pytest.mark.parametrize(("estimator", "rounds"), [(TCA, 1), (JDA, 10)])
def test_against_the_full_matrices(estimator, rounds, kernel):
    source, labels, target = domains()
    x, guesses = unit(np.vstack([source, target])), []
    phi = {"primal": x, "linear": x @ x.T, "rbf": np.exp(-cdist(x, x, "sqeuclidean"))}[kernel]
    for _ in range(rounds):
        m = mmd_matrix(labels, guesses, 26)
        cost = phi.T @ (m / np.linalg.norm(m)) @ phi + np.eye(phi.shape[1])
        vectors = scipy.linalg.eigh(phi.T @ (np.eye(56) - 1 / 56) @ phi, cost)[1][:, -3:]
        z = unit(phi @ unit(vectors.T).T)
        guesses = labels[cdist(z[30:], z[:30]).argmin(1)]
    fitted = estimator(3, kernel=kernel).fit(source, labels, target)
    np.testing.assert_allclose(pdist(fitted.transform(np.vstack([source, target]))), pdist(z), atol=1e-8)
    np.testing.assert_array_equal(fitted.predict(target), guesses)


def test_jgsa_against_the_full_matrices():
    source, labels, target = domains()
    s, t, eye = unit(source), unit(target), np.eye(6)
    means = np.stack([s[labels == c].mean(0) for c in labels])
    within, between = (s - means).T @ (s - means), (means - s.mean(0)).T @ (means - s.mean(0))
    gain, stacked = scipy.linalg.block_diag(0.1 * between, 25 * np.cov(t.T)), scipy.linalg.block_diag(s, t)
    guesses = labels[cdist(t, s).argmin(1)]
    for _ in range(10):
        cost = stacked.T @ mmd_matrix(labels, guesses, 26) @ stacked / (3 * (1 / 30 + 1 / 26))
        cost += np.block([[eye + 0.1 * within, -eye], [-eye, 2 * eye]])
        values, unit_vectors = np.linalg.eig(np.linalg.solve(cost, gain))
        z = stacked @ unit_vectors[:, values.real.argsort()[-3:]].real
        guesses = labels[cdist(z[30:], z[:30]).argmin(1)]
    fitted = JGSA(3).fit(source, labels, target)
    projected = np.vstack([fitted.transform(source, "source"), fitted.transform(target)])
    np.testing.assert_allclose(pdist(projected), pdist(z), atol=1e-6)
    np.testing.assert_array_equal(fitted.predict(target), guesses)


@pytest.mark.parametrize("kernel", ["primal", "linear", "rbf"])
@pytest.mark.parametrize("estimator", [TCA, JDA, JGSA])
def test_new_samples_get_named_classes(estimator, kernel):
    (source, labels, target), (_, truth, new) = domains(60, spread=0.3), domains(60, seed=1, spread=0.3)
    names = np.array(["leak", "none", "wear"])
    assert clone(estimator(kernel=kernel)).fit(source, names[labels], target).score(new, names[truth[:-4]]) > 0.9


@pytest.mark.parametrize("estimator", [JDA, JGSA])
def test_the_primal_forms_never_hold_rows_by_rows(estimator):
    source, labels, target = domains(4000)
    tracemalloc.start()
    estimator(max_iter=2).fit(source, labels, target)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4000**2


def test_mistakes_are_named():
    source, labels, target = domains(6000)
    for estimator, other, message in [
        (JDA(kernel="rbf"), target, "past the limit"),
        (JGSA(closeness=0), target, "positive"),
        (TCA(), target[:, :5], "Got 5 features"),
    ]:
        with pytest.raises(UsageError, match=message):
            estimator.fit(source, labels, other)
