"""Adaptation losses as modules, for any LightningModule or plain loop, and for a method's `terms`."""

from lightning_da.terms.adversary import Adversary
from lightning_da.terms.base import Step, Term
from lightning_da.terms.confidence import MCC, Entropy
from lightning_da.terms.matching import CORAL, LMMD, MMD
from lightning_da.terms.smoothness import VAT
from lightning_da.terms.teacher import Teacher

__all__ = ["CORAL", "LMMD", "MCC", "MMD", "VAT", "Adversary", "Entropy", "Step", "Teacher", "Term"]
