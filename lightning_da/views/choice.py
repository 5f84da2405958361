"""Chooses the views that suit a batch, or takes the user's."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

from torch import Tensor

from lightning_da.errors import UsageError
from lightning_da.networks.inputs import Fields, Inputs
from lightning_da.views import images, signals, tables

_BY_AXES = {2: tables, 3: signals, 4: images}


class Views:
    """Two random changes of a batch that keep each sample's label: a weak one and a strong one.

    The defaults follow the batch's shape: (samples, columns) is a table or a frozen backbone's features, (samples,
    channels, length) holds signals, and (samples, channels, height, width) images. They take any normalisation.

    Args:
        weak: Your own function from a batch that is ready for the backbone to its weak view. A dict stays a dict.
        strong: The same for the strong view. Given alone, the weak view is the batch itself.
    """

    def __init__(self, weak: Callable[[Any], Any] | None = None, strong: Callable[[Any], Any] | None = None) -> None:
        self.own_weak = weak
        self.own_strong = strong

    def __call__(self, x: Inputs) -> tuple[Inputs, Inputs]:
        return self.weak(x), self.strong(x)

    def weak(self, x: Inputs) -> Inputs:
        if self.own_weak is not None:
            return _own_view(self.own_weak, x)
        if self.own_strong is not None:
            return x
        return _kind(x).weak(x).to(x.dtype)

    def strong(self, x: Inputs) -> Inputs:
        if self.own_strong is not None:
            return _own_view(self.own_strong, x)
        return _kind(x).strong(x).to(x.dtype)


def masked(x: Inputs, ratio: float = 0.7, grid: int = 4) -> Tensor:
    """MIC's view, with about `ratio` of each sample set to zero.

    An image is cut into `grid` × `grid` blocks, a signal into as many pieces, and a table into its columns.
    """
    return _kind(x).masked(x, ratio, grid).to(x.dtype)


def _kind(x: Inputs) -> ModuleType:
    if not isinstance(x, Tensor) or not x.is_floating_point() or x.ndim not in _BY_AXES:
        raise UsageError(
            "The built-in views change one tensor of floats with two to four axes. For other inputs give "
            "views=Views(strong=your_function), or pass frozen_backbone=True to change the backbone's features."
        )
    return _BY_AXES[x.ndim]


def _own_view(function: Callable[[Any], Any], x: Inputs) -> Inputs:
    """The function gets a copy, since one that works in place would change the other view too."""
    if isinstance(x, Fields):
        view = Fields(dict(function({name: tensor.clone() for name, tensor in x.tensors.items()})))
    else:
        view = function(x.clone())
    if len(view) != len(x):
        raise UsageError(f"A view must keep every sample, but yours made {len(view)} of {len(x)}.")
    return view
