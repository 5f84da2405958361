"""Collective operations. Each does nothing in a single process, and every rank must call it."""

from collections.abc import Sequence
from typing import TypeVar

import torch
import torch.distributed as dist
from torch import Tensor, nn

T = TypeVar("T")


def world_size() -> int:
    return dist.get_world_size() if dist.is_available() and dist.is_initialized() else 1


def mean_over_ranks(values: Tensor) -> Tensor:
    """Average in place, without gradients."""
    if world_size() > 1:
        dist.all_reduce(values.div_(world_size()))
    return values


def gather_objects(value: T) -> list[T]:
    """Every rank's value, in rank order."""
    values = [value] * world_size()
    if len(values) > 1:
        dist.all_gather_object(values, value)
    return values


def average_gradients(parameters: Sequence[nn.Parameter]) -> None:
    """Average these gradients, and no others, in one message."""
    if world_size() == 1:
        return
    gradients = []
    for parameter in parameters:
        if parameter.grad is None:  # Ranks must agree on the layout of the message.
            parameter.grad = torch.zeros_like(parameter)
        gradients.append(parameter.grad)
    flat = mean_over_ranks(torch.cat([gradient.reshape(-1) for gradient in gradients]))
    for gradient, mean in zip(gradients, flat.split([gradient.numel() for gradient in gradients]), strict=True):
        gradient.copy_(mean.view_as(gradient))


def broadcast_buffers(module: nn.Module) -> None:
    """Give every rank the buffers of rank 0. DDP stops doing so under manual optimization."""
    if world_size() > 1:
        for buffer in module.buffers():
            dist.broadcast(buffer, 0)
