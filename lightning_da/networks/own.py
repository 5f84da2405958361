"""Fits a user's own modules into a model: their widths, their outputs, and a trained network's last layer."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn

from lightning_da.errors import UsageError
from lightning_da.networks.inputs import called


class AsVectors(nn.Module):
    """One vector per sample from what a backbone returns. Tokens, less any padding, and maps are averaged."""

    def __init__(self, num_features: int) -> None:
        super().__init__()
        self.num_features = num_features

    def forward(self, output: Any, attention_mask: Tensor | None = None) -> Tensor:
        x = main_tensor(output)
        if x.ndim in (1, 2) and x.shape[-1] == self.num_features:
            return x
        # Where both axes have that size, three axes are tokens and more are a map.
        is_last = x.ndim > 2 and x.shape[-1] == self.num_features
        is_first = x.ndim > 2 and x.shape[1] == self.num_features
        if is_last and attention_mask is not None and attention_mask.shape == x.shape[:-1] and x.ndim == 3:
            weights = attention_mask / attention_mask.sum(1, keepdim=True).clamp(min=1)
            return (x * weights[:, :, None].to(x.dtype)).sum(1)
        if is_last and (x.ndim == 3 or not is_first):
            return x.flatten(1, -2).mean(1)
        if is_first:
            return x.flatten(2).mean(2)
        raise UsageError(
            f"The backbone returns the shape {tuple(x.shape)}, which has no axis of its {self.num_features} features. "
            "Set num_features, or end it with pooling or nn.Flatten()."
        )


class WithoutLastLayer(nn.Module):
    """A copy of a classifier that returns what enters its last linear layer, whatever would follow that."""

    def __init__(self, classifier: nn.Module, name: str, num_features: int) -> None:
        super().__init__()
        self.network = classifier
        self.name = name
        self.num_features = num_features
        #: Whether the next pass must show that nothing follows that layer. A softmax may, but not before a value.
        self.must_end_there = False

    def forward(self, x: Tensor | Mapping[str, Tensor]) -> Tensor:
        entering: list[Tensor] = []
        stand_in = self.network.get_submodule(self.name)
        with stand_in.register_forward_pre_hook(lambda _, inputs: entering.append(inputs[0])):
            output = main_tensor(called(self.network, x))
        is_last = len(entering) == 1 and output.shape == entering[0].shape
        if not is_last or (self.must_end_there and not torch.allclose(output, entering[0], equal_nan=True)):
            raise UsageError(
                f"The network's last linear layer, {self.name}, does not give its output. Pass the two parts as "
                "backbone= and head= yourself."
            )
        self.must_end_there = self.must_end_there and not output.any()
        return entering[0]


def split_classifier(classifier: nn.Module) -> tuple[WithoutLastLayer, nn.Linear]:
    """Copies of a trained network's last linear layer and of all that comes before it."""
    classifier = deepcopy(classifier)
    layers = [(name, layer) for name, layer in classifier.named_modules() if isinstance(layer, nn.Linear) and name]
    if not layers:
        raise UsageError(f"{type(classifier).__name__} has no linear layer to split at. Pass backbone= and head=.")
    name, head = layers[-1]
    # A network that is in eval mode throughout has just been evaluated. A part in eval mode was meant to stay so.
    if not any(layer.training for layer in classifier.modules()):
        classifier.train()
    parent, _, attribute = name.rpartition(".")
    setattr(classifier.get_submodule(parent), attribute, nn.Identity())
    return WithoutLastLayer(classifier, name, head.in_features), head


def main_tensor(output: Any) -> Tensor:
    """A tensor, the first of a tuple, or the hidden states or logits of a Hugging Face output."""
    if isinstance(output, Mapping):
        output = next((output[key] for key in ("last_hidden_state", "logits") if key in output), output)
    elif isinstance(output, tuple | list) and output:
        output = output[0]
    if not isinstance(output, Tensor):
        found = f" with the keys {', '.join(map(str, output))}" if isinstance(output, Mapping) else ""
        raise UsageError(f"The backbone returns a {type(output).__name__}{found}. Make it return its features.")
    return output


def takes_channels_last(network: nn.Module) -> bool:
    """Whether it has convolutions, and no layer of the user's own making, whose `view` may need the usual layout."""
    layers = list(network.modules())
    packages = {type(layer).__module__.partition(".")[0] for layer in layers}
    is_known = packages <= {"torch", "torchvision", "timm", "lightning_da"}
    has_hooks = any(layer._forward_hooks or layer._forward_pre_hooks or "forward" in vars(layer) for layer in layers)
    return is_known and not has_hooks and any(isinstance(layer, nn.Conv2d) for layer in layers)


def input_width(network: Any) -> int | None:
    """That of its first linear layer, if it is a module that has one."""
    layers = network.modules() if isinstance(network, nn.Module) else ()
    return next((layer.in_features or None for layer in layers if isinstance(layer, nn.Linear)), None)


def output_width(network: nn.Module, in_features: int, name: str) -> int:
    """Try a bottleneck, a head or a discriminator on its inputs."""
    return _tried(network, in_features, name).reshape(2, -1).shape[1]


def ends_in_linear_layer(head: nn.Module, in_features: int) -> bool:
    """Whether a head can give any value, as it cannot behind a sigmoid or a ReLU."""
    layers = [layer for layer in head.modules() if isinstance(layer, nn.Linear)]
    if not layers:
        return False
    with layers[-1].register_forward_hook(lambda _, __, output: torch.full_like(output, -100.0)):
        return bool((_tried(head, in_features, "head") == -100).all())


def _tried(network: nn.Module, in_features: int, name: str) -> Tensor:
    modes = {layer: layer.training for layer in network.modules()}
    like = next(network.parameters(), torch.empty(0))
    try:
        with torch.no_grad():
            return network.eval()(torch.zeros(2, in_features, dtype=like.dtype, device=like.device))
    except (RuntimeError, ValueError) as error:
        raise UsageError(f"The {name} cannot take vectors of {in_features} features: {error}.") from error
    finally:
        for layer, training in modes.items():
            layer.training = training


@torch.no_grad()
def set_apart(heads: list[nn.Module]) -> None:
    """Make equal copies of a head disagree, while the mean of their logits stays as it was."""
    kinds = (nn.Linear, nn.Conv2d)
    weights = [[layer for layer in head.modules() if isinstance(layer, kinds)][-1].weight for head in heads]
    noise = 0.5 * weights[0].std() * torch.randn_like(torch.stack(weights))
    for weight, offset in zip(weights, noise - noise.mean(0), strict=True):
        weight += offset
