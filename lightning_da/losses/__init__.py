"""Plain tensor functions on features and logits. All compute in float32, and none needs Lightning."""

from lightning_da.losses.adversarial import domain_loss, importance_weights
from lightning_da.losses.classification import class_balance, cross_entropy, entropy
from lightning_da.losses.discrepancy import l1_discrepancy
from lightning_da.losses.kernels import gaussian_kernel
from lightning_da.losses.mmd import lmmd
from lightning_da.losses.precision import full_precision

__all__ = [
    "class_balance",
    "cross_entropy",
    "domain_loss",
    "entropy",
    "full_precision",
    "gaussian_kernel",
    "importance_weights",
    "l1_discrepancy",
    "lmmd",
]
