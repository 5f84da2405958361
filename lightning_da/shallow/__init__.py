"""Closed-form methods on feature matrices, as scikit-learn estimators: `fit(X_source, y_source, X_target)`."""

from lightning_da.shallow.auto import AutoAdapter
from lightning_da.shallow.from_names import FromNames
from lightning_da.shallow.hedge import Hedge
from lightning_da.shallow.hedge_regressor import HedgeRegressor
from lightning_da.shallow.jda import JDA, TCA
from lightning_da.shallow.jgsa import JGSA
from lightning_da.shallow.label_shift import LabelShiftEstimate, bbse, calibrated_em
from lightning_da.shallow.propagated_lda import PropagatedLDA
from lightning_da.shallow.single import CorrelationAlignment, ImportanceWeighting, LinearTransport, MomentMatching

__all__ = [
    "JDA",
    "JGSA",
    "TCA",
    "AutoAdapter",
    "CorrelationAlignment",
    "FromNames",
    "Hedge",
    "HedgeRegressor",
    "ImportanceWeighting",
    "LabelShiftEstimate",
    "LinearTransport",
    "MomentMatching",
    "PropagatedLDA",
    "bbse",
    "calibrated_em",
]
