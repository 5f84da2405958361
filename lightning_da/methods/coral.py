from typing import Literal

from torch import Tensor

from lightning_da.core import ALL_TASKS, Activations, Method, Needs, SharedArguments, Unpack
from lightning_da.errors import UsageError
from lightning_da.losses import coral


class CORAL(Method):
    """Deep correlation alignment: match the two domains' covariances.

    Sun and Saenko, "Deep CORAL: Correlation Alignment for Deep Domain Adaptation", ECCV Workshops 2016.
    <https://arxiv.org/abs/1607.01719>

        L = L_source + w · ‖Σ_source − Σ_target‖²_F / (4d²)

    Deviation: w defaults to 1, where the paper chooses it for each task so that the two terms end about equal. On
    features it may need to be far larger.

    Args:
        coral_weight: w.
        layer: Whose covariances are matched. Default: the logits, as in the paper, but the features for regression.
    """

    needs = Needs(tasks=ALL_TASKS)

    def __init__(
        self,
        *,
        coral_weight: float = 1.0,
        layer: Literal["logits", "features"] | None = None,
        **kwargs: Unpack[SharedArguments],
    ) -> None:
        if layer not in (None, "logits", "features"):
            raise UsageError(f"layer is {layer!r}. Choose logits or features.")
        super().__init__(**kwargs)
        self.coral_weight = coral_weight
        self.layer = layer or ("features" if self.task.name == "regression" else "logits")

    def penalty(self, a: Activations) -> Tensor:
        source, target = self.pooled(*(a.outputs if self.layer == "logits" else a.features))
        return self.coral_weight * self.track("loss/coral", coral(source, target))
