"""Callbacks that show what a model makes of a few images of each domain."""

from contextlib import nullcontext
from typing import Any

import torch
import torch.nn.functional as F
from lightning import Trainer
from matplotlib.figure import Figure
from torch import Tensor

from lightning_da.callbacks import figures
from lightning_da.callbacks.plots import Plot
from lightning_da.core import Method
from lightning_da.core.own_batches import eval_batch
from lightning_da.networks import evaluating


class ExamplePlot(Plot):
    """Draws rows of pictures for the first images of each domain. Other inputs, and cached features, draw nothing.

    Args:
        count: Images per domain.
    """

    def __init__(self, count: int = 8, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.count = count

    def rows(self, model: Any, x: Tensor, domain: str) -> dict[str, Tensor]:
        """Named rows of images in [0, 1], from inputs that are ready for the encoder."""
        raise NotImplementedError

    def on_validation_batch_end(
        self, trainer: Trainer, model: Any, outputs: Any, batch: Any, *_: Any, **__: Any
    ) -> None:
        domain = outputs.domain or "target"
        x = eval_batch(batch).x
        if self._kept.get(domain) is None:
            is_images = isinstance(x, Tensor) and x.ndim == 4
            # Spread over the batch, whose neighbours often share a class.
            self._kept[domain] = x[:: max(len(x) // self.count, 1)][: self.count].cpu() if is_images else None

    def draw(self, kept: dict[str, list[Any]], model: Method) -> Figure | None:
        rows: dict[str, Any] = {}
        for domain in ("source", "target"):
            images = kept.get(domain, [None])[0]
            if images is None or images.shape[1] not in (1, 3) or model.frozen is not None:
                continue
            with torch.inference_mode(False), torch.no_grad(), evaluating(model):
                x = model.prepare(images.to(model.device).clone())
                with model.as_source() if domain == "source" else nullcontext():
                    made = self.rows(model, x, domain)
            rows |= {f"{domain}\n{name}": row.float().cpu().numpy() for name, row in made.items()}
        return figures.image_rows(rows) if rows else None


class Reconstructions(ExamplePlot):
    """DSN's images as rebuilt from both codes, from the shared one, and from the private one."""

    name = "reconstructions"

    def rows(self, model: Any, x: Tensor, domain: str) -> dict[str, Tensor]:
        if not hasattr(model, "decoder"):
            return {}
        return {name: _stretched(row) for name, row in {"input": x, **model.reconstructions(x, domain)}.items()}


class RelevantRegions(ExamplePlot):
    """Lights up the regions that speak for each image's predicted class, which are those that ToAlign aligns.

    The encoder's last feature map is weighted by the logit's mean gradient in each channel, as in Grad-CAM. It needs a
    convolutional backbone.
    """

    name = "relevant_regions"

    def rows(self, model: Any, x: Tensor, domain: str) -> dict[str, Tensor]:
        encoder, head = model.inference_networks()
        maps: list[Tensor] = []

        def note(module: Any, inputs: Any, output: Any) -> None:
            if isinstance(output, Tensor) and output.ndim == 4 and output.shape[2:].numel() > 1:
                maps[:] = [output]

        hooks = [layer.register_forward_hook(note) for layer in encoder.modules()]
        with torch.enable_grad():
            score = head(encoder(x.requires_grad_())).amax(1).sum()
        for hook in hooks:
            hook.remove()
        if not maps:
            return {}
        weights = torch.autograd.grad(score, maps[0])[0].mean((2, 3), keepdim=True)
        heat = F.interpolate((weights * maps[0]).sum(1, keepdim=True).relu(), x.shape[2:], mode="bilinear")
        images = _stretched(x)
        return {"input": images, "relevant": images * (0.12 + 0.88 * _stretched(heat))}


def _stretched(images: Tensor) -> Tensor:
    """Each image on its own scale, since a reconstruction is only defined up to an offset."""
    images = images.detach() - images.detach().amin((1, 2, 3), keepdim=True)
    return images / images.amax((1, 2, 3), keepdim=True).clamp(min=1e-12)
