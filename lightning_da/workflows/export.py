"""Writes a model's inference network, for use without this package."""

import io
import json
import logging
import warnings
from collections.abc import Mapping
from dataclasses import asdict
from importlib.util import find_spec
from os import PathLike
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from lightning_da.core import Method
from lightning_da.core.own_batches import as_inputs
from lightning_da.errors import UsageError, some
from lightning_da.files.writing import written_together
from lightning_da.loading import load
from lightning_da.networks import evaluating
from lightning_da.networks.inputs import Fields, map_tensors
from lightning_da.networks.partial_training import adapters_merged

METADATA = "lightning_da"


def export(
    checkpoint: str | PathLike[str] | Method,
    out: str | PathLike[str],
    example: Tensor | Mapping[str, Tensor] | None = None,
    overwrite: bool = False,
) -> None:
    """Write the network from raw inputs `x` to `logits`, or for regression to `values`, for any batch size.

    The file also holds JSON under the name "lightning_da": the `task`, the `output_names`, and how the `data` is
    prepared. A segmentation model takes images of any size above 32 px, unless it was trained with an `image_size`.

    Args:
        checkpoint: A checkpoint's path, or a model on the CPU.
        out: A .pt2 file for `torch.export.load`, or an .onnx file.
        example: A batch of inputs. It is needed only if the model was trained on your own loader, or on dicts.
        overwrite: Whether a file that is already there may be replaced.
    """
    path = Path(out).expanduser()
    suffix = path.suffix.lower()
    if suffix not in (".pt2", ".onnx"):
        raise UsageError(
            f"Cannot tell a format from the name {path}. End it with .pt2 for torch.export, or with .onnx."
        )
    if path.is_dir() or (path.exists() and not overwrite):
        raise UsageError(f"{path} already exists. Choose another name, or pass --overwrite.")
    if suffix == ".onnx" and not find_spec("onnxscript"):
        raise UsageError("ONNX needs two more packages: pip install onnx onnxscript")
    model = checkpoint if isinstance(checkpoint, Method) else load(checkpoint)
    if getattr(model, "holds_rows", False) and not model.keep_rows:
        raise UsageError(
            "This model holds its training rows, and so would the export. Fit it again without a kernel, or allow "
            "that in Python with export(load(checkpoint, keep_rows=True), out)."
        )
    x = _two_samples(model, example)
    if _takes_any_size(model):  # Of a size that is square, or needs no padding, that would be taken as a rule.
        x = x.new_zeros(*x.shape[:2], 100, 140)
    data = model.data_info and asdict(model.data_info)
    metadata = json.dumps({"task": model.task.name, "output_names": model.output_names, "data": data})
    output = "values" if model.task.name == "regression" else "logits"
    free_batch = (_free_axes(x, _takes_any_size(model)),)

    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with (
        written_together(path.parent) as scratch,  # Past 2 GB, ONNX keeps the weights in a second file.
        warnings.catch_warnings(action="ignore"),  # They are about torch's own internals.
        torch.no_grad(),
        adapters_merged(model),
        evaluating(model),
    ):
        program = torch.export.export(_Inference(model, x), (x,), dynamic_shapes=free_batch)
        if suffix == ".pt2":
            _forget_source_files(program)
            # torch's own file writer aborts the process on a full disk.
            archive = io.BytesIO()
            torch.export.save(program, archive, extra_files={METADATA: metadata})
            (scratch / path.name).write_bytes(archive.getbuffer())
        else:
            inputs = list(x) if isinstance(x, dict) else ["x"]
            _save_onnx(program, free_batch, metadata, scratch / path.name, inputs, output)
    if isinstance(x, dict):
        taken = some(x)
    else:
        sides = ("height", "width") if _takes_any_size(model) else x.shape[2:]
        taken = f"x of shape {('batch', *x.shape[1:2], *sides)} and {x.dtype}"
    print(f"Wrote {path}: from {taken} to {len(model.output_names)} {output}")


def _takes_any_size(model: Method) -> bool:
    return model.task.name == "segmentation" and not (model.data_info and model.data_info.resized_to)


def _free_axes(x: Tensor | dict[str, Tensor], takes_any_size: bool) -> Any:
    """In a dict, the length of sequences is free too, where the network allows it."""
    if takes_any_size:
        return dict.fromkeys((0, 2, 3), torch.export.Dim.AUTO)
    if isinstance(x, Tensor):
        return {0: torch.export.Dim("batch")}
    return {name: dict.fromkeys(range(min(tensor.ndim, 2)), torch.export.Dim.AUTO) for name, tensor in x.items()}


def _forget_source_files(program: torch.export.ExportedProgram) -> None:
    """Each operation carries the stack trace that made it, with this machine's paths."""
    for module in program.graph_module.modules():
        for node in module.graph.nodes if isinstance(module, torch.fx.GraphModule) else ():
            node.meta.pop("stack_trace", None)


def _save_onnx(
    program: torch.export.ExportedProgram, free_batch: Any, metadata: str, path: Path, inputs: list[str], output: str
) -> None:
    from onnxscript.ir.passes.common import ClearMetadataAndDocStringPass

    converted = torch.onnx.export(
        program, dynamo=True, dynamic_shapes=free_batch, verbose=False, input_names=inputs, output_names=[output]
    )
    assert converted is not None
    ClearMetadataAndDocStringPass()(converted.model)  # It has this machine's paths too.
    converted.model.metadata_props[METADATA] = metadata
    converted.save(path)


class _Inference(nn.Module):
    """Holds only those of a model's networks that a prediction passes through."""

    def __init__(self, model: Method, x: Any) -> None:
        super().__init__()
        used: set[nn.Module] = set()
        with nn.modules.module.register_module_forward_pre_hook(lambda module, _: used.add(module)):
            model(x)
        for name, child in model.named_children():
            if not used.isdisjoint(child.modules()):
                self.add_module(name, child)
        if model.task.name == "regression":  # It holds the labels' scale.
            self.task = model.task
        self.predict = model.forward
        self.training = False

    def forward(self, x: Any) -> Tensor:
        return self.predict(x)


def _two_samples(model: Method, example: Tensor | Mapping[str, Tensor] | None) -> Any:
    """With one, the batch size would be taken as fixed."""
    if example is not None:
        x = map_tensors(lambda tensor: tensor[[0, 0]], as_inputs(example))
        return x.tensors if isinstance(x, Fields) else x
    if model.data_info is None or model.data_info.has_dict_inputs:
        raise UsageError(
            "The model was trained on your own loader, so its inputs are not known. "
            "In Python, call export(checkpoint, out, example=a_batch)."
        )
    return model.data_info.blank(2)
