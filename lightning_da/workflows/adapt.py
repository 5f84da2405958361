"""Two folders or tables in; predictions, a model, its config and a report out."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import yaml
from lightning import Trainer
from lightning.pytorch.utilities import rank_zero_info

from lightning_da.callbacks import PredictionWriter
from lightning_da.datamodules import DomainDataModule, ImageFolders, Tables
from lightning_da.datamodules.data_check import DataCheck
from lightning_da.errors import UsageError, some
from lightning_da.files.kinds import Kind, kind_of, lists_images
from lightning_da.files.writing import written_together
from lightning_da.methods import ClosedForm
from lightning_da.networks import BUILT_IN
from lightning_da.workflows.environment import QUIET, best_precision, without_routine_messages
from lightning_da.workflows.findings import Findings, SourceSample, examine
from lightning_da.workflows.report import report_page

DEFAULT_BACKBONE = "vit_base_patch14_dinov2.lvd142m"
FILES = ("predictions.csv", "model.ckpt", "config.yaml", "report.html")


def adapt(
    source: Any,
    target: Any,
    out: str | PathLike[str],
    *,
    backbone: str | None = None,
    label: str | None = None,
    ignore: Sequence[str] = (),
    keep: Sequence[str] = (),
    id_column: str | None = None,
    decimal: Literal[".", ","] | None = None,
    pixel_range: tuple[float, float] | None = None,
    similar_names: Literal["merge", "keep"] | None = None,
    unlabelled: Sequence[str] | None = None,
    kind: Kind | None = None,
    allow_unknown: bool = False,
    overwrite: bool = False,
) -> Findings:
    """Fit `AutoAdapter` on images or tables, and write predictions.csv, model.ckpt, config.yaml and report.html.

    Args:
        source: Labelled: a folder of class folders, a list of images, or anything that `Tables` reads.
        target: The same kind of data. Any labels are used only to score the result.
        out: The folder for the results.
        backbone: For images, a timm name. Default: DINOv2 ViT-B/14.
        label: For tables, the column with the classes.
        ignore: For tables, columns to leave out.
        keep: For tables, columns to use although they look like an id, a counter or a clock.
        id_column: For tables, the column that names the rows. Default: the table's own ids or index.
        decimal: For tables, the decimal mark. Default: what their numbers show.
        pixel_range: For images with more than 8 bits, the values of black and white. Default: found for each domain.
        similar_names: Whether labels such as CO and Co are one class ("merge") or two ("keep").
        unlabelled: The labels that mean "no label". Default: NA, ?, -1 and the like.
        kind: Whether files are lists of "images" or each a "table". Default: what their columns show.
        allow_unknown: Whether the target has classes that the source lacks, to be predicted as "unknown".
        overwrite: Whether an earlier run's files in `out` may be replaced.
    """
    folder = Path(out).expanduser()
    _check_folder(folder, overwrite, (source, target))
    # The estimator holds out source samples by itself.
    shared = {"source": _absolute(source), "target": _absolute(target), "val_fraction": 0.0, "eval_batch_size": 4096}
    shared |= _given(similar_names=similar_names, unlabelled=unlabelled)
    table_options = _given(label=label, ignore=ignore or None, keep=keep or None, id_column=id_column, decimal=decimal)
    image_options = _given(pixel_range=pixel_range)

    with without_routine_messages():
        tables = Tables(**shared, **table_options)
        if _kind(tables, kind) == "images":
            if table_options:
                raise UsageError(f"These are images, and only tables take {some(table_options)}.")
            if backbone in BUILT_IN:
                raise UsageError(f"{backbone} has no pretrained weights. Give a timm name as the backbone.")
            data: DomainDataModule = ImageFolders(**shared, **image_options)
            config = _config(data, shared | image_options, backbone or DEFAULT_BACKBONE, allow_unknown)
        else:
            if backbone is not None or image_options:
                raise UsageError("These are tables, and only images take a backbone or a pixel_range. Leave it out.")
            data = tables
            config = _config(data, shared | table_options, "mlp", allow_unknown)
        rank_zero_info(f"Source: {data.num_classes} classes ({some(data.class_names or ())})")
        findings = _run(data, config, folder)
    rank_zero_info(f"{findings.summary()}\nWrote {some(FILES)} to {folder}")
    return findings


def _run(data: DomainDataModule, config: dict[str, Any], folder: Path) -> Findings:
    model = ClosedForm(num_classes=data.num_classes, **config["model"]["init_args"])
    sample = SourceSample()
    trainer = Trainer(**config["trainer"], **QUIET, callbacks=[sample])
    trainer.fit(model, data)
    with written_together(folder) as scratch:  # A failure spares an earlier run.
        trainer.save_checkpoint(scratch / "model.ckpt", weights_only=False)
        writer = PredictionWriter(scratch / "predictions.csv", announce=False)
        outputs: Any = Trainer(**config["trainer"], **QUIET, callbacks=[writer]).predict(model, data)
        check = data.check if isinstance(data, Tables) else DataCheck()
        findings = examine(model, sample, outputs, data.target_ids(), check)
        (scratch / "report.html").write_text(report_page(findings, data), "utf-8", "backslashreplace")
        text = yaml.safe_dump(config, sort_keys=False)
        (scratch / "config.yaml").write_text(f"# lightning-da fit --config config.yaml\n{text}", "utf-8")
    return findings


def _config(data: DomainDataModule, arguments: dict[str, Any], backbone: str, allow_unknown: bool) -> dict[str, Any]:
    """The run, in the form that `lightning-da fit` takes."""
    # Data that was given in memory has no name to write down.
    unnamed = {role: None for role in ("source", "target") if not isinstance(arguments[role], str)}
    model_arguments = {"backbone": backbone, "settings": {"allow_unknown": allow_unknown}}
    # A table passes through no network, so a lower precision would gain nothing.
    precision = "32-true" if isinstance(data, Tables) else best_precision()
    return {
        "model": {"class_path": "ClosedForm", "init_args": model_arguments},
        "data": {"class_path": type(data).__name__, "init_args": arguments | unnamed},
        "trainer": {"devices": 1, "precision": precision, "max_steps": 1, "limit_val_batches": 0},
    }


def _absolute(given: Any) -> Any:
    if not isinstance(given, str | PathLike):
        return given
    path = Path(given).expanduser().absolute()
    if not path.exists():
        raise UsageError(f"There is no folder or file at {path}.")
    return str(path)


def _given(**options: Any) -> dict[str, Any]:
    """The options that were set, as plain data."""
    chosen = {name: value for name, value in options.items() if value is not None}
    return {name: value if isinstance(value, str) else list(value) for name, value in chosen.items()}


def _kind(tables: Tables, stated: Kind | None) -> Kind:
    """A file is read as a table first, which is all the reading that a table needs."""
    if stated not in (None, "images", "table"):
        raise UsageError(f"kind is {stated!r}. Choose images or table.")
    source, target = (tables.parts[role][0] if tables.parts[role] else None for role in ("source", "target"))
    is_folder = [isinstance(part, str) and Path(part).is_dir() for part in (source, target)]
    kind: Kind = "images" if is_folder[0] else stated or "table"
    if stated is None and not is_folder[0] and isinstance(source, str):
        kind = kind_of(Path(source), lambda: tables.sources[0].values)
    if kind == "table" and is_folder[1]:
        raise UsageError("The source is a table and the target images. Give two folders of images, or two tables.")
    if kind == "images" and (stated == "table" or not isinstance(target, str) or not lists_images(Path(target))):
        raise UsageError("The source is images and the target a table. Give two folders of images, or two tables.")
    return kind


def _check_folder(folder: Path, overwrite: bool, inputs: tuple[Any, ...]) -> None:
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"{folder} is a file. Give --out a folder.")
    if earlier := [folder / name for name in FILES if (folder / name).exists()]:
        if not overwrite:
            raise UsageError(f"{earlier[0]} is from an earlier run. Choose another --out, or pass --overwrite.")
        given = {Path(x).expanduser().resolve() for x in inputs if isinstance(x, str | PathLike)}
        if clash := [path for path in earlier if path.resolve() in given]:
            raise UsageError(f"{clash[0]} is an input, and would be replaced. Choose another --out.")
