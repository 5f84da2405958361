"""Closed-form methods on feature matrices, as scikit-learn estimators: `fit(X_source, y_source, X_target)`."""

from lightning_da.shallow.auto import AutoAdapter
from lightning_da.shallow.jda import JDA, TCA
from lightning_da.shallow.jgsa import JGSA
from lightning_da.shallow.label_shift import LabelShiftEstimate, bbse, calibrated_em
from lightning_da.shallow.propagated_lda import PropagatedLDA

__all__ = ["JDA", "JGSA", "TCA", "AutoAdapter", "LabelShiftEstimate", "PropagatedLDA", "bbse", "calibrated_em"]
