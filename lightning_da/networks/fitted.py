"""The networks that hold a closed-form estimator's solution."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext

import torch
import torch.nn.functional as F
from torch import Tensor, nn

#: A weight of (inputs, outputs) and a bias, either of which may be None, and the name of what follows.
Step = tuple[Tensor | None, Tensor | None, str]
_THEN: dict[str, Callable[[Tensor], Tensor]] = {
    "nothing": lambda x: x,
    "unit": F.normalize,
    "relu": F.relu,
    "exp": torch.exp,
}


class FittedLayers(nn.Module):
    """Fixed affine layers over flattened inputs, always in float32.

    Args:
        steps: The layers.
        groups: If given, the outputs are cut into this many runs, and the largest of each is kept.
    """

    def __init__(self, steps: Sequence[Step] = (), groups: int | None = None) -> None:
        super().__init__()
        self.then = [then for _, _, then in steps]
        self.groups = groups
        # Their shapes are only known after fitting, so their owner saves them.
        for position, (weight, bias, _) in enumerate(steps):
            self.register_buffer(f"weight{position}", weight, persistent=False)
            self.register_buffer(f"bias{position}", bias, persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        x, device = x.flatten(1).float(), x.device.type
        with torch.autocast(device, enabled=False) if torch.is_autocast_enabled(device) else nullcontext():
            for position, then in enumerate(self.then):
                weight, bias = getattr(self, f"weight{position}"), getattr(self, f"bias{position}")
                x = x if weight is None else x @ weight
                x = _THEN[then](x if bias is None else x + bias)
        return x if self.groups is None else x.unflatten(1, (self.groups, -1)).amax(2)
