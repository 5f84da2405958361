from torch import Tensor

from lightning_da.core import ALL_TASKS, Activations, Method, Needs, SharedArguments, Unpack
from lightning_da.errors import UsageError
from lightning_da.losses import inverse_gram_distances


class DAREGRAM(Method):
    """For regression: align the inverse Gram matrices of the features, so that one linear head suits both domains.

    Nejjar, Wang and Fink, "DARE-GRAM: Unsupervised Domain Adaptation Regression by Aligning Inverse Gram Matrices",
    CVPR 2023.
    <https://arxiv.org/abs/2303.13325>

        L = L_source + α · angle(G⁺_source, G⁺_target) + γ · ‖λ_source − λ_target‖ / k

    G is a batch's Gram matrix, λ its k largest eigenvalues, and G⁺ its inverse within their directions. The task
    defaults to regression. Its cost grows with the square of the features' width. Deviation: the source's loss is
    the task's, on standardised labels, where the authors scale them to [0, 1] for a sigmoid and a squared error.

    Args:
        angle_weight: α.
        scale_weight: γ.
        eigenvalue_share: The share of the eigenvalues' sum that sets k. The authors take 0.9 to 0.999.
    """

    needs = Needs(tasks=ALL_TASKS, host=True)
    default_task = "regression"
    default_batch_norm = "separate"
    uses_target_outputs = False

    def __init__(
        self,
        *,
        angle_weight: float = 0.05,
        scale_weight: float = 0.001,
        eigenvalue_share: float = 0.9,
        **kwargs: Unpack[SharedArguments],
    ) -> None:
        super().__init__(**kwargs)
        if not 0 < eigenvalue_share < 1:
            raise UsageError(f"eigenvalue_share is {eigenvalue_share}, but must lie between 0 and 1.")
        self.angle_weight = angle_weight
        self.scale_weight = scale_weight
        self.eigenvalue_share = eigenvalue_share

    def penalty(self, a: Activations) -> Tensor:
        source, target = self.pooled(*a.features)
        count = min(len(source), len(target))  # A Gram matrix grows with its rows.
        angle, scale = inverse_gram_distances(source[:count], target[:count], self.eigenvalue_share)
        return self.angle_weight * self.track("loss/angle", angle) + self.scale_weight * self.track("loss/scale", scale)
