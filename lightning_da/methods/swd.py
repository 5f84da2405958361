from typing import Any

from torch import Tensor

from lightning_da.losses import sliced_wasserstein
from lightning_da.methods.mcd import MCD


class SWD(MCD):
    """MCD with the sliced Wasserstein distance between the two heads' sets of predictions as d.

    Lee, Batra, Baig and Ulbricht, "Sliced Wasserstein Discrepancy for Unsupervised Domain Adaptation", CVPR 2019.

    As in the authors' code, d is a mean over samples and directions. It is quadratic, so much smaller than MCD's.
    For segmentation, the samples are the pixels of a coarse grid.

    Args:
        num_projections: How many random directions each evaluation of d draws.
    """

    def __init__(self, *, num_projections: int = 128, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.num_projections = num_projections

    def distance(self, first: Tensor, second: Tensor) -> Tensor:
        first, second = self.pooled(self.task.as_rows(first), self.task.as_rows(second))
        return sliced_wasserstein(first, second, self.num_projections)
