"""What `Hedge` tries. Each candidate is one assumption about how the target differs from the source."""

from lightning_da.shallow.candidates.base import Candidate, Fit, Problem
from lightning_da.shallow.candidates.drift import DriftRemoved
from lightning_da.shallow.candidates.moments import MatchedMoments, MatchedWithNewShares
from lightning_da.shallow.candidates.own import OwnEstimator
from lightning_da.shallow.candidates.reweighted import Reweighted
from lightning_da.shallow.candidates.source_only import ClustersRefitted, SourceOnly
from lightning_da.shallow.candidates.transport import Coral, LinearTransport

CANDIDATES: tuple[Candidate, ...] = (
    SourceOnly(),
    ClustersRefitted(),
    Reweighted(),
    DriftRemoved(),
    MatchedMoments(),
    MatchedWithNewShares(),
    Coral(),
    LinearTransport(),
)

__all__ = ["CANDIDATES", "Candidate", "Fit", "OwnEstimator", "Problem"]
