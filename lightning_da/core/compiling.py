"""Compiles a method's backbones, and leaves the updates around them eager."""

from typing import TYPE_CHECKING

from lightning.pytorch.utilities.compile import to_uncompiled

from lightning_da.networks.blocks import backbones_in

if TYPE_CHECKING:
    from lightning_da.core.method import Method


def compile_backbones(model: "Method") -> None:
    for backbone in backbones_in(model.encoder):
        backbone.compile()  # In place, so the checkpoint's names stay the same.


def narrow_compilation(model: "Method") -> None:
    """Move the user's `torch.compile(model)` to the backbones. A whole step would compile anew at each step."""
    if model._compiler_ctx is None:
        return
    with_their_options = model._compiler_ctx["dynamo_ctx"]
    to_uncompiled(model)
    frozen = [] if model.frozen is None else [model.frozen.network]
    for backbone in backbones_in(model.encoder) + frozen:
        backbone._compiled_call_impl = with_their_options(backbone._call_impl)  # As `Module.compile` does.
