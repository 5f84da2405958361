from copy import deepcopy

import numpy as np

from lightning_da.metrics.sampled import log_density_ratios
from lightning_da.shallow.candidates.base import Candidate, Fit, Problem
from lightning_da.shallow.linear import fit_logistic
from lightning_da.shallow.ridge import fit_ridge

_LEAST_EFFECTIVE_SHARE = 0.2


class Reweighted(Candidate):
    """Shimodaira, JSPI 2000. The weights are flattened until a fifth of the source still counts."""

    name = "importance weighting"
    description = "The source's rows that resemble the target count more in the linear model."
    assumes = "population"
    priors = (1.0, 0.0, 0.0)

    def applies(self, problem: Problem) -> bool:
        return problem.source.shape[1] <= 512 and len(problem.source) >= 4

    def fit(self, problem: Problem) -> Fit:
        log_ratios = log_density_ratios(problem.source, problem.target)[0].clip(-5, 5)
        for exponent in (1.0, 0.75, 0.5, 0.25, 0.0):
            weights = np.exp(exponent * log_ratios)
            if weights.sum() ** 2 >= _LEAST_EFFECTIVE_SHARE * len(weights) * np.square(weights).sum():
                break
        weights /= weights.mean()
        learner = problem.learner
        if learner.logistic is None:
            linear, _ = fit_ridge(problem.source, problem.y, weights)
        else:
            linear = fit_logistic(
                deepcopy(learner.logistic).set_params(warm_start=True), problem.source, problem.y, weights
            )
        return Fit(learner.described(linear), learner.predict(problem.target, linear))
