from typing import Any

from torch import Tensor

from lightning_da.losses import sliced_wasserstein
from lightning_da.methods.mcd import MCD


class SWD(MCD):
    """MCD with the sliced Wasserstein distance between the two heads' sets of predictions as d.

    Lee, Batra, Baig and Ulbricht, "Sliced Wasserstein Discrepancy for Unsupervised Domain Adaptation", CVPR 2019.
    <https://arxiv.org/abs/1903.04064>

        d = mean (sort(p₁ · θ) − sort(p₂ · θ))²,    over random unit directions θ, sorted along the target batch

    The three steps are MCD's. d is quadratic, so it is much smaller than MCD's and may need a larger η. Too large a
    weight makes training unstable. For segmentation, the samples are the pixels of a coarse grid.

    Deviations: those of MCD. As in the authors' code, d is a mean over samples and directions instead of a sum.

    Args:
        num_projections: How many random directions each evaluation of d draws.
    """

    def __init__(self, *, num_projections: int = 128, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.num_projections = num_projections

    def distance(self, first: Tensor, second: Tensor) -> Tensor:
        first, second = self.pooled(self.task.as_rows(first), self.task.as_rows(second))
        return sliced_wasserstein(first, second, self.num_projections)
