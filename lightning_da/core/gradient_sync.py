"""Averages one update's gradients over the ranks, while its backward pass is still running."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn

#: As in DDP. The first layers' gradients come last, when nothing is left to hide their message behind, so it is small.
LAST_BUCKET_BYTES = 2**20
BUCKET_BYTES = 25 * 2**20


class GradientSync:
    """Sends the gradients in buckets, from the last layers to the first. Every rank sends them in that same order.

    Args:
        model: Its order of parameters stands for that of the forward pass.
        parameters: Those that the update trains. No others are sent.
    """

    def __init__(self, model: nn.Module, parameters: Sequence[nn.Parameter]) -> None:
        position = {parameter: index for index, parameter in enumerate(model.parameters())}
        self.buckets = _buckets(sorted(parameters, key=lambda parameter: position.get(parameter, 0)))
        # Its backward pass sends messages too, and ranks that skip different layers would mix the two kinds up.
        self._overlaps = not any(isinstance(layer, nn.SyncBatchNorm) for layer in model.modules())
        self._missing: list[int] = []
        self._sent: list[tuple[Tensor, Any]] = []

    @contextmanager
    def during_backward(self) -> Iterator[None]:
        self._missing = [len(bucket) for bucket in self.buckets]
        with ExitStack() as hooks:
            hooks.callback(self._sent.clear)
            for index, bucket in enumerate(self.buckets[:-1] if self._overlaps else ()):
                for parameter in bucket:
                    hooks.enter_context(parameter.register_post_accumulate_grad_hook(partial(self._count, index)))
            yield
            self.finish()

    def finish(self) -> None:
        """Send what is left, and put the means in place of the gradients. A second call does nothing."""
        if not self._missing:
            return
        self._missing = []
        while len(self._sent) < len(self.buckets):
            self._send_next()
        for bucket, (message, work) in zip(self.buckets, self._sent, strict=True):
            work.wait()
            for parameter, mean in zip(bucket, message.split([p.numel() for p in bucket]), strict=True):
                _gradient(parameter).copy_(mean.view_as(parameter))

    def _count(self, index: int, parameter: Tensor) -> None:
        self._missing[index] -= 1
        while not self._missing[len(self._sent)]:
            self._send_next()

    def _send_next(self) -> None:
        bucket = self.buckets[len(self._sent)]
        message = torch.cat([_gradient(parameter).reshape(-1) for parameter in bucket]).div_(dist.get_world_size())
        self._sent.append((message, dist.all_reduce(message, async_op=True)))


def _buckets(parameters: Sequence[nn.Parameter]) -> list[list[nn.Parameter]]:
    buckets: list[list[nn.Parameter]] = [[]]
    room = LAST_BUCKET_BYTES
    for parameter in parameters:
        if room <= 0:
            buckets.append([])
            room = BUCKET_BYTES
        buckets[-1].append(parameter)
        room -= parameter.nbytes
    return buckets[::-1]


def _gradient(parameter: nn.Parameter) -> Tensor:
    if parameter.grad is None:  # Ranks must agree on the layout of the message.
        parameter.grad = torch.zeros_like(parameter)
    return parameter.grad
