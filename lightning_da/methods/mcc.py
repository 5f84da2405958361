from typing import Any

from torch import Tensor

from lightning_da.losses import class_confusion
from lightning_da.methods.matching import Activations, Matching


class MCC(Matching):
    """Minimum class confusion: make the target's predictions unambiguous between classes, with no alignment.

    Jin, Wang, Long and Wang, "Minimum Class Confusion for Versatile Domain Adaptation", ECCV 2020.

        L = L_source + w · confusion(softmax(logits_target / T))

    The term presses every class to appear in each batch, so the batch should be no smaller than the class count.

    Args:
        confusion_weight: w.
        temperature: T.
    """

    def __init__(self, *, confusion_weight: float = 1.0, temperature: float = 2.5, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.confusion_weight, self.temperature = confusion_weight, temperature

    def penalty(self, batch: Activations) -> Tensor:
        return self.confusion_weight * self.track("loss/confusion", class_confusion(batch.logits_t, self.temperature))
