"""Closed-form methods on feature matrices, as scikit-learn estimators: `fit(X_source, y_source, X_target)`."""

from lightning_da.shallow.jda import JDA, TCA
from lightning_da.shallow.jgsa import JGSA

__all__ = ["JDA", "JGSA", "TCA"]
