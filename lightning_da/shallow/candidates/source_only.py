from lightning_da.networks.fitted_models import Description
from lightning_da.shallow import descriptions
from lightning_da.shallow.candidates.base import Candidate, Fit, MappingCandidate, Problem


class SourceOnly(Candidate):
    name = "source only"
    description = "A linear model and a forest that were trained on the source, and not adapted."
    assumes = "population"
    priors = (3.0, 2.0, 1.0)
    learns_from_target = False

    def fit(self, problem: Problem) -> Fit:
        return problem.unadapted


class ClustersRefitted(MappingCandidate):
    name = "clusters refitted"
    description = "Source only, refitted on the groups that the target's own rows form."
    assumes = "population"
    priors = (0.0, 3.0, 0.0)

    def applies(self, problem: Problem) -> bool:
        return not problem.is_regression and problem.is_wide and problem.has_clusters

    def mapping(self, problem: Problem) -> Description:
        return descriptions.IDENTITY
