from typing import Any, Literal

from torch import Tensor

from lightning_da.losses import coral
from lightning_da.methods.matching import Activations, Matching


class CORAL(Matching):
    """Deep correlation alignment: match the two domains' covariances.

    Sun and Saenko, "Deep CORAL: Correlation Alignment for Deep Domain Adaptation", ECCV Workshops 2016.

        L = L_source + w · ‖Σ_source − Σ_target‖²_F / (4d²)

    The paper chooses w for each task so that the two terms end about equal. On features it may need to be far larger.

    Args:
        coral_weight: w.
        layer: Whose covariances are matched. The paper uses the logits.
    """

    def __init__(
        self, *, coral_weight: float = 1.0, layer: Literal["logits", "features"] = "logits", **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.coral_weight, self.layer = coral_weight, layer

    def penalty(self, batch: Activations) -> Tensor:
        pair = (batch.logits_s, batch.logits_t) if self.layer == "logits" else (batch.f_s, batch.f_t)
        return self.coral_weight * self.track("loss/coral", coral(*pair))
