import numpy as np

from lightning_da.networks.fitted_models import Description
from lightning_da.shallow import descriptions
from lightning_da.shallow.candidates.base import Change, MappingCandidate, Problem
from lightning_da.shallow.linear import certain_drift, mean_drift

# For regression, the values are cut into so many groups, whose shares may change as those of classes do.
_GROUPS = 4


class DriftRemoved(MappingCandidate):
    name = "drift removed"
    description = "Only that part of each column's change is undone which other labels could not explain."
    priors = (1.0, 2.0, 0.0)
    if_drifted = 2.0

    def weight(self, problem: Problem, changed: Change | None) -> float:
        usual = super().weight(problem, changed)
        if problem.is_regression or problem.is_wide or not len(problem.learner.held_out[1]):
            return usual
        # If the classes hardly differ in the source, it cannot say which change they would explain.
        probabilities, truth = problem.learner.held_out
        members = np.eye(probabilities.shape[1])[truth]
        explained = 1 - np.square(probabilities - members).sum() / (members.var(0).sum() * len(truth) + 1e-9)
        surely_explained = explained - 1 / np.sqrt(len(truth))
        return usual * float(np.clip((surely_explained - 0.1) / 0.1, problem.drift_evidence, 1))

    def mapping(self, problem: Problem) -> Description:
        groups = problem.y
        if problem.is_regression:
            values = problem.y[:, 0]
            groups = np.unique(
                np.digitize(values, np.quantile(values, np.arange(1, _GROUPS) / _GROUPS)), return_inverse=True
            )[1]
        certain = certain_drift(problem.source, problem.target)
        drift = certain + mean_drift(problem.source, groups, problem.target - certain)
        return descriptions.rescale(offset=-drift * problem.continuous)
