import numpy as np
import pandas as pd
import pytest
import scipy.linalg
import scipy.sparse
from sklearn import config_context
from sklearn.base import clone
from sklearn.ensemble import ExtraTreesRegressor, RandomForestClassifier
from sklearn.exceptions import NotFittedError
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from lightning_da.errors import UsageError
from lightning_da.shallow import (
    JDA,
    JGSA,
    TCA,
    AutoAdapter,
    CorrelationAlignment,
    Hedge,
    HedgeRegressor,
    ImportanceWeighting,
    LinearTransport,
    MomentMatching,
    PropagatedLDA,
    descriptions,
)
from lightning_da.shallow.asking import rows_to_label
from lightning_da.shallow.candidates import Problem, transport

CLASSIFIERS = [
    *(TCA, JDA, JGSA, PropagatedLDA, AutoAdapter),
    *(Hedge, MomentMatching, CorrelationAlignment, LinearTransport, ImportanceWeighting),
]


def blobs(count=150, seed=0, shares=(1 / 3, 1 / 3, 1 / 3), width=5, gap=5):
    random = np.random.default_rng(seed)
    y = random.choice(len(shares), count, p=shares)
    return gap * np.eye(width)[y] + random.normal(size=(count, width)), y


def line(count=300, seed=0):
    random = np.random.default_rng(seed)
    x = random.normal(size=(count, 3))
    return x, 1000 + 100 * (x @ [2, -1, 0]) + 20 * random.normal(size=count)


def rmse(first, second):
    return np.sqrt(np.mean(np.square(first - second)))


@pytest.mark.parametrize("seed", range(3))
def test_a_described_forest_predicts_as_scikit_learn_does(seed):
    x, y = blobs(seed=seed, gap=1)
    new = np.vstack([x, blobs(seed=9)[0]]).astype(np.float32)
    classifier = RandomForestClassifier(7, random_state=seed).fit(x, y)
    described = descriptions.run(descriptions.forest(classifier.estimators_), new)
    np.testing.assert_allclose(described, classifier.predict_proba(new), atol=1e-6)
    regressor = ExtraTreesRegressor(7, random_state=seed).fit(x, x[:, :2])
    described = descriptions.run(descriptions.forest(regressor.estimators_), new)
    np.testing.assert_allclose(described, regressor.predict(new), atol=1e-5)


def test_coral_and_linear_transport_against_their_formulas():
    random = np.random.default_rng(0)
    source, target = (np.cov(random.normal(size=(4, 4)) @ random.normal(size=(4, 50))) for _ in range(2))
    coral = transport.Coral().matrix(source, target)
    np.testing.assert_allclose(coral, np.linalg.inv(scipy.linalg.sqrtm(target)) @ scipy.linalg.sqrtm(source))
    # Of all maps that give the source's covariance, the optimal one is symmetric and positive.
    monge = transport.LinearTransport().matrix(source, target)
    np.testing.assert_allclose(monge.T @ target @ monge, source, atol=1e-8)
    np.testing.assert_allclose(monge, monge.T, atol=1e-8)
    assert np.linalg.eigvalsh(monge).min() > 0


def test_the_mismatch_is_the_energy_distance():
    source, y = blobs(20)
    target = blobs(10, seed=1)[0] + 4

    def mean_distance(first, second):
        return np.mean([np.linalg.norm(a - b) for a in first for b in second])

    within = mean_distance(source, source) + mean_distance(target, target)
    assert Problem(source, y, target).mismatch(target, y) == pytest.approx(2 - within / mean_distance(source, target))


@pytest.mark.parametrize("width", [5, 40])
def test_it_follows_a_new_instrument_and_a_new_population_without_being_told_which(width):
    source, y = blobs(300, width=width)
    target, truth = blobs(300, seed=1, width=width)
    drifted = 1.5 * target + np.resize([12, -4, 0], width)
    assert Hedge(candidate="source only").fit(source, y, drifted).score(drifted, truth) < 0.7
    assert Hedge().fit(source, y, drifted).score(drifted, truth) > 0.95
    skewed, truth = blobs(300, seed=1, shares=(0.96, 0.02, 0.02), width=width)
    assert MomentMatching().fit(source, y, skewed).score(skewed, truth) < 0.9
    assert Hedge().fit(source, y, skewed).score(skewed, truth) > 0.95


def test_new_shares_are_allowed_for_when_columns_are_matched():
    source, y = blobs(300)
    target, truth = blobs(300, seed=1, shares=(0.8, 0.1, 0.1))
    target = 2 * target + 3
    plain, allowing = (MomentMatching(new).fit(source, y, target).predict_proba(target) for new in (False, True))
    assert abs(allowing[:, 0].mean() - np.mean(truth == 0)) < abs(plain[:, 0].mean() - np.mean(truth == 0)) / 2


def test_what_the_user_knows_decides_a_shift_that_could_be_either():
    x, y = line()
    target, truth = line(seed=1)
    moved = target + np.array([1, 0, 0])
    assert rmse(HedgeRegressor(changed="instrument").fit(x, y, moved).predict(moved), truth) < 45
    assert rmse(HedgeRegressor(changed="population").fit(x, y, moved).predict(moved), truth + 200) < 45
    assert 70 < rmse(HedgeRegressor().fit(x, y, moved).predict(moved), truth) < 130


def test_trees_find_what_no_line_can():
    x, target = np.random.default_rng(0).uniform(-1, 1, (2, 400, 2))
    assert Hedge().fit(x, x.prod(1) > 0, target).score(target, target.prod(1) > 0) > 0.93


def test_signals_are_told_apart_by_their_frequency_at_any_phase_and_gain():
    def recordings(seed, gain):
        random = np.random.default_rng(seed)
        y = np.arange(90) % 3
        waves = np.sin(0.4 * (y[:, None, None] + 1) * np.arange(64) + random.uniform(0, 7, (90, 2, 1)))
        return gain * (waves + 0.5 * random.normal(size=waves.shape)), y

    target, truth = recordings(1, gain=3)
    assert Hedge().fit(*recordings(0, gain=1), target).score(target, truth) > 0.95


def test_a_rare_class_is_predicted():
    x, y = blobs(2000, shares=(0.95, 0.05), gap=1.1)
    target, truth = blobs(2000, seed=1, shares=(0.95, 0.05), gap=1.1)
    by_forest = RandomForestClassifier(random_state=0).fit(x, y).predict(target)
    assert Hedge().fit(x, y, target).predict(target)[truth == 1].mean() > 1.3 * by_forest[truth == 1].mean()


def test_the_range_holds_the_accuracy_and_is_narrow_without_a_shift():
    x, y = blobs(2000, gap=1.5)
    target, truth = blobs(2000, seed=1, gap=1.5)
    model = Hedge().fit(x, y, target)
    low, high = model.accuracy_range_
    assert low < model.score(target, truth) < high < low + 0.1
    assert model.predict_proba(target).max(1).mean() == pytest.approx(model.score(target, truth), abs=0.04)


def test_labels_mend_what_the_inputs_cannot_show():
    x, y = blobs(300)
    target, truth = blobs(300, seed=1)
    truth = np.array([1, 0, 2])[truth]
    asked = Hedge().fit(x, y, target).rows_to_label(target, 20)
    model = Hedge().fit(x, y, target, X_labelled=target[asked], y_labelled=truth[asked])
    assert model.score(target, truth) > 0.9
    assert not set(model.rows_to_label(target, 50)) & set(asked)


def test_labels_mend_a_regression_and_its_intervals():
    x, y = line()
    target, truth = line(seed=1)
    truth = 1.3 * truth
    asked = HedgeRegressor().fit(x, y, target).rows_to_label(target, 20)
    model = HedgeRegressor().fit(x, y, target, X_labelled=target[asked], y_labelled=truth[asked])
    assert model.error_range_[0] < rmse(model.predict(target), truth) < model.error_range_[1] < 80
    assert 0.8 < np.mean(np.abs(model.predict(target) - truth) <= model.half_width_) < 0.99


def test_each_group_is_asked_about_before_any_twice_and_a_labelled_one_last():
    groups = np.arange(60) % 4
    features = 20 * np.eye(4)[groups] + np.random.default_rng(0).normal(size=(60, 4))
    same = np.zeros((60, 1))
    assert sorted(groups[rows_to_label(features, same, np.ones(60), np.empty((0, 0)), 4)]) == [0, 1, 2, 3]
    known = np.hstack([features, same])[:1]
    assert sorted(groups[rows_to_label(features, same, np.ones(60), known, 3)]) == [1, 2, 3]


def test_the_order_of_the_target_changes_nothing():
    x, y = blobs(gap=2)
    target = blobs(seed=1, gap=2)[0] + 0.5
    first, second = (Hedge().fit(x, y, rows) for rows in (target, target[::-1]))
    np.testing.assert_array_equal(first.predict_proba(target), second.predict_proba(target))


def test_an_estimator_of_ones_own_gives_its_own_predictions():
    x, y = blobs(gap=1)
    target = blobs(seed=1, gap=1)[0]
    model = Hedge(candidate="your estimator", estimator=KNeighborsClassifier(1)).fit(x, y, target)
    own = make_pipeline(StandardScaler(), KNeighborsClassifier(1)).fit(x, y)
    np.testing.assert_array_equal(model.predict(target), own.predict(target))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"changed": "sensor"}, "instrument or population"),
        ({"candidate": "magic"}, "no candidate 'magic'.*'source only'"),
        ({"changed": "instrument", "candidate": "CORAL"}, "Leave one"),
        ({"candidate": "CORAL", "estimator": KNeighborsClassifier()}, "no part"),
    ],
)
def test_settings_that_cannot_take_effect_are_refused(settings, message):
    x, y = blobs()
    with pytest.raises(UsageError, match=message):
        Hedge(**settings).fit(x, y, x)


@pytest.mark.parametrize("estimator", CLASSIFIERS)
class TestConventions:
    def test_columns_are_matched_by_name(self, estimator):
        x, y = blobs()
        target, truth = blobs(seed=1)
        names = np.array(["ok", "worn", "leak"])
        frame = pd.DataFrame(target, columns=list("abcde"))[list("edcba")]
        model = clone(estimator()).fit(pd.DataFrame(x, columns=list("abcde")), names[y], frame)
        assert model.score(frame, names[truth]) > 0.95
        np.testing.assert_allclose(model.predict_proba(frame).sum(1), 1, atol=1e-5)
        with pytest.raises(UsageError, match="differ"):
            model.predict(frame.rename(columns={"a": "z"}))

    def test_mistakes(self, estimator):
        x, _ = blobs()
        with pytest.raises(NotFittedError):
            estimator().predict(x)
        with pytest.raises(ValueError, match="continuous"):
            estimator().fit(x, x[:, 0], x)

    def test_sparse_rows_and_rows_without_weight(self, estimator):
        x, y = blobs()
        target, truth = blobs(seed=1)
        source = scipy.sparse.csr_array(np.vstack([x, target]))
        weights = np.repeat([1, 0], 150)
        target = scipy.sparse.csr_array(target)
        model = estimator().fit(source, np.append(y, (truth + 1) % 3), target, sample_weight=weights)
        assert model.score(target, truth) > 0.95

    def test_classes_that_differ_in_magnitude_beside_a_constant_column(self, estimator):
        y = np.arange(150) % 3
        x, target = 10.0 * (y[:, None] + 1) + np.random.default_rng(0).normal(size=(2, 150, 4))
        x[:, 3] = target[:, 3] = 0
        assert estimator().fit(x, y, target).score(target, y) > 0.95

    def test_a_pipeline_scales_the_target_too(self, estimator):
        x, y = blobs()
        target, truth = blobs(seed=1)
        with config_context(enable_metadata_routing=True):
            pipeline = make_pipeline(StandardScaler(), estimator(), transform_input=["X_target"])
            pipeline.fit(100 * x + 500, y, X_target=100 * target + 500)
        assert np.mean(pipeline.predict(100 * target + 500) == truth) > 0.95
