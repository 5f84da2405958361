from torch import Tensor

from lightning_da.core import Activations, Method, SharedArguments, Unpack
from lightning_da.losses import class_confusion


class MCC(Method):
    """Minimum class confusion: make the target's predictions unambiguous between classes, with no alignment.

    Jin, Wang, Long and Wang, "Minimum Class Confusion for Versatile Domain Adaptation", ECCV 2020.
    <https://arxiv.org/abs/1912.03699>

        L = L_source + w · confusion(softmax(logits_target / T))

    The confusion is the share of each class's correlation in the batch that goes to other classes, with confident
    samples counting more. It presses every class to appear in each batch, so the batch should be no smaller than the
    class count.

    Deviations: none in the objective.

    Args:
        confusion_weight: w.
        temperature: T.
    """

    def __init__(
        self, *, confusion_weight: float = 1.0, temperature: float = 2.5, **kwargs: Unpack[SharedArguments]
    ) -> None:
        super().__init__(**kwargs)
        self.confusion_weight = confusion_weight
        self.temperature = temperature

    def penalty(self, a: Activations) -> Tensor:
        (logits,) = self.pooled(a.outputs.target)
        return self.confusion_weight * self.track("loss/confusion", class_confusion(logits, self.temperature))
