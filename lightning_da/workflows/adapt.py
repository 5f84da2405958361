"""Two folders or tables in; predictions, a model, its config and a report out."""

import re
import tempfile
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import yaml
from lightning import Trainer
from lightning.pytorch.utilities import rank_zero_info

from lightning_da.callbacks import PredictionWriter
from lightning_da.datamodules import DomainDataModule, ImageFolders, Tables
from lightning_da.datamodules.images import EXTENSIONS
from lightning_da.errors import UsageError, some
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
    ignore: tuple[str, ...] | list[str] = (),
    id_column: str | None = None,
    decimal: Literal[".", ","] | None = None,
    allow_unknown: bool = False,
    overwrite: bool = False,
) -> Findings:
    """Fit `AutoAdapter` on images or tables, and write predictions.csv, model.ckpt, config.yaml and report.html.

    Args:
        source: Labelled: a folder of class folders, a list of images, or anything that `Tables` reads.
        target: The same kind of data. Any labels are used only to score the result.
        out: The folder for the results.
        backbone: For images, a timm name. Default: DINOv2 ViT-B/14.
        label: For tables, the column with the classes. `ignore`, `id_column` and `decimal` are as in `Tables` too.
        allow_unknown: Whether the target has classes that the source lacks, to be predicted as "unknown".
        overwrite: Whether an earlier run's files in `out` may be replaced.
    """
    folder = Path(out).expanduser()
    _check_folder(folder, overwrite, (source, target))
    table_options = {"label": label, "ignore": list(ignore), "id_column": id_column, "decimal": decimal}
    config = _config(source, target, backbone, {key: value for key, value in table_options.items() if value})
    config["model"]["init_args"]["settings"] = {"allow_unknown": allow_unknown}

    with without_routine_messages():
        data = (ImageFolders if config["data"]["class_path"] == "ImageFolders" else Tables)(
            **config["data"]["init_args"]
        )
        rank_zero_info(f"Source: {data.num_classes} classes ({some(data.class_names)})")
        model = ClosedForm(num_classes=data.num_classes, **config["model"]["init_args"])
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder, prefix=".") as scratch:  # A failure spares an earlier run.
            findings = _run(model, data, config, Path(scratch))
            for name in FILES:
                Path(scratch, name).replace(folder / name)
    rank_zero_info(f"{findings.summary()}\nWrote {some(FILES)} to {folder}")
    return findings


def _run(model: ClosedForm, data: DomainDataModule, config: dict[str, Any], folder: Path) -> Findings:
    sample, writer = SourceSample(), PredictionWriter(folder / "predictions.csv", announce=False)
    trainer = Trainer(**config["trainer"], **QUIET, callbacks=[sample, writer])
    trainer.fit(model, data)
    trainer.save_checkpoint(folder / "model.ckpt", weights_only=False)
    findings = examine(model, sample, trainer.predict(model, data), data.target_ids())  # type: ignore[arg-type]
    (folder / "report.html").write_text(report_page(findings, data), "utf-8", "backslashreplace")

    # Data that was given in memory has no name to write down.
    arguments = config["data"]["init_args"]
    arguments |= {role: None for role in ("source", "target") if not isinstance(arguments[role], str)}
    text = yaml.safe_dump(config, sort_keys=False)
    (folder / "config.yaml").write_text(f"# lightning-da fit --config config.yaml\n{text}", "utf-8")
    return findings


def _config(source: Any, target: Any, backbone: str | None, table_options: dict[str, Any]) -> dict[str, Any]:
    """The run, in the form that `lightning-da fit` takes."""
    source, target = (
        str(Path(x).expanduser().absolute()) if isinstance(x, str | PathLike) else x for x in (source, target)
    )
    images = _holds_images(source)
    if images != _holds_images(target):
        found = "images and the target a table" if images else "a table and the target images"
        raise UsageError(f"The source is {found}. Give two folders of images, or two tables.")
    if images and table_options:
        raise UsageError(f"These are images, and only tables take {some(table_options)}. Folders name the classes.")
    if backbone is not None and (not images or backbone in BUILT_IN):
        raise UsageError("backbone names a pretrained timm model, and only images take one. Leave it out.")
    # The estimator holds out source samples by itself.
    data = {"source": source, "target": target, **table_options, "val_fraction": 0.0, "eval_batch_size": 4096}
    return {
        "model": {
            "class_path": "ClosedForm",
            "init_args": {"backbone": backbone or DEFAULT_BACKBONE if images else "mlp"},
        },
        "data": {"class_path": "ImageFolders" if images else "Tables", "init_args": data},
        "trainer": {"devices": 1, "precision": best_precision(), "max_steps": 1, "limit_val_batches": 0},
    }


def _holds_images(given: Any) -> bool:
    if not isinstance(given, str):
        return False
    path = Path(given)
    if not path.exists():
        raise UsageError(f"There is no folder or file at {path}.")
    if path.is_dir() or path.suffix.lower() not in (".txt", ".csv", ".tsv"):
        return path.is_dir()
    with path.open(encoding="utf-8", errors="replace") as file:
        lines = file.read(4096).splitlines()
    # A table may name a file for each row too, but then has measurements beside it.
    names_image = re.compile(rf"\.({'|'.join(EXTENSIONS)})\b", re.IGNORECASE)
    rows = (re.split("[,;\t|]", line) for line in lines[:-1] or lines if names_image.search(line))
    return any(
        sum(bool(re.fullmatch(r'[\s"]*[-+]?[\d.]+(e[-+]?\d+)?[\s"]*', cell)) for cell in row) < 3 for row in rows
    )


def _check_folder(folder: Path, overwrite: bool, inputs: tuple[Any, ...]) -> None:
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"{folder} is a file. Give --out a folder.")
    if earlier := [folder / name for name in FILES if (folder / name).exists()]:
        if not overwrite:
            raise UsageError(f"{earlier[0]} is from an earlier run. Choose another --out, or pass --overwrite.")
        given = {Path(x).expanduser().resolve() for x in inputs if isinstance(x, str | PathLike)}
        if clash := [path for path in earlier if path.resolve() in given]:
            raise UsageError(f"{clash[0]} is an input, and would be replaced. Choose another --out.")
