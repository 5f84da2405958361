import numpy as np
import pytest
from sklearn.preprocessing import normalize

from lightning_da.shallow import AutoAdapter, FromNames

CLASSES = 6


def domains(seed):
    """A background tells the source's classes apart, and misleads on the target. The names do not see it."""
    random = np.random.default_rng(seed)
    names, backgrounds = normalize(random.normal(size=(2 * CLASSES, 128))).reshape(2, CLASSES, 128)
    y = np.arange(180) % CLASSES
    source = names[y] + 1.5 * backgrounds[y] + 0.1 * random.normal(size=(180, 128))
    target = names[y] + 0.8 * backgrounds[random.permutation(y)] + 0.1 * random.normal(size=(180, 128))
    return normalize(source), y, normalize(target), names


@pytest.mark.parametrize("seed", range(3))
def test_names_that_fit_the_source_help_and_others_cost_nothing(seed):
    source, y, target, names = domains(seed)
    plain = AutoAdapter().fit(source, y, target)
    assert AutoAdapter(name_vectors=names).fit(source, y, target).score(target, y) > plain.score(target, y) + 0.1
    for useless in (np.roll(names, 1, axis=0), np.random.default_rng(9).normal(size=names.shape)):
        adapter = AutoAdapter(name_vectors=useless).fit(source, y, target)
        np.testing.assert_array_equal(adapter.predict(target), plain.predict(target))


def test_only_the_two_names_that_were_swapped_lose_their_weight():
    source, y, target, names = domains(0)
    adapter = AutoAdapter(name_vectors=names[[1, 0, 2, 3, 4, 5]]).fit(source, y, target)
    assert adapter.name_weights_.tolist() == [0, 0, 1, 1, 1, 1]


def test_the_targets_clusters_improve_on_vague_names():
    _, y, target, names = domains(0)
    target = normalize(names[y] + 0.08 * np.random.default_rng(1).normal(size=target.shape))
    vague = names + 0.25 * np.random.default_rng(2).normal(size=names.shape)
    alone = np.mean((target @ normalize(vague).T).argmax(1) == y)
    assert FromNames(vague, candidate="class names").fit(target).score(target, y) == alone
    assert FromNames(vague).fit(target).score(target, y) > alone
