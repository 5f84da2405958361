"""Two folders or tables in; predictions, a model, its config, a report and samples to label out."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import yaml
from lightning import Trainer
from lightning.pytorch.utilities import rank_zero_info

from lightning_da.callbacks import PredictionWriter
from lightning_da.datamodules import DomainDataModule, ImageFolders, Tables
from lightning_da.errors import UsageError, some
from lightning_da.files.images import BadImage
from lightning_da.files.kinds import Kind, kind_of, lists_images
from lightning_da.files.writing import written_together
from lightning_da.methods import ClosedForm
from lightning_da.networks import BUILT_IN
from lightning_da.workflows.adapt_files import FILES, check_folder, fit_command, next_command, write_to_label
from lightning_da.workflows.environment import QUIET, best_precision, without_routine_messages
from lightning_da.workflows.findings import Findings, examine
from lightning_da.workflows.image_plan import DEFAULT_BACKBONE, ImagePlan, plan_for
from lightning_da.workflows.report import report_page

_TASKS = {"classification": "multiclass", "multiclass": "multiclass", "regression": "regression"}


def adapt(
    source: Any,
    target: Any,
    out: str | PathLike[str] = "adapted",
    *,
    classes: str | Sequence[str] | None = None,
    descriptions: Mapping[str, str] | None = None,
    labels: Any = None,
    task: Literal["classification", "multiclass", "regression"] | None = None,
    changed: Literal["instrument", "population"] | None = None,
    candidate: str | None = None,
    estimator: Any = None,
    backbone: str | None = None,
    label: str | list[str] | None = None,
    ignore: Sequence[str] = (),
    keep: Sequence[str] = (),
    id_column: str | None = None,
    decimal: Literal[".", ","] | None = None,
    text_encoder: str | None = None,
    window: int | None = None,
    pixel_range: tuple[float, float] | None = None,
    similar_names: Literal["merge", "keep"] | None = None,
    unlabelled: Sequence[str] | None = None,
    kind: Kind | None = None,
    allow_unknown: bool = False,
    overwrite: bool = False,
) -> Findings:
    """Fit a model of the target, and write its predictions, a report, the samples to label next, and the model.

    Args:
        source: Labelled: a folder of class folders, a list of images, or anything that `Tables` reads. Several sources
            go in a list. With `classes` it is None.
        target: The same kind of data. Any labels in it are used only to score the result.
        out: The folder for the results.
        classes: For images with no source, the names of the classes, as a list or joined by commas.
        descriptions: For images, what some classes look like, by name, where their names do not say it.
        labels: Labels for some of the target, to learn from: a filled-in to_label.csv, a DataFrame or a dict by id, or
            a list of those.
        task: Whether the labels are classes or numbers. Default: many different numbers mean regression.
        changed: What you know to have changed: the "instrument" and not what it measures, or the "population" and not
            the instrument. Default: it hedges between both.
        candidate: The name of the one candidate to use, as the report lists them.
        estimator: A scikit-learn estimator of your own, as a further candidate.
        backbone: For images, siglip2 or a timm name. Default: siglip2, or DINOv2 if that suits the source better.
        label: The column with the labels, or for regression several.
        ignore: For tables, columns to leave out.
        keep: For tables, columns to use although they look like an id, a counter or a clock.
        id_column: For tables, the column that names the rows. Default: the table's own ids or index.
        decimal: For tables, the decimal mark. Default: what their numbers show.
        text_encoder: For tables with free text, a Hugging Face name or a folder. Default: one that suits the language.
        window: For long recordings, the number of steps in each of the windows that they are cut into.
        pixel_range: For images with more than 8 bits, the values of black and white. Default: found for each domain.
        similar_names: Whether labels such as CO and Co are one class ("merge") or two ("keep").
        unlabelled: The labels that mean "no label". Default: NA, ?, -1 and the like.
        kind: Whether files are lists of "images" or each a "table". Default: what their columns show.
        allow_unknown: Whether the target has classes that the source lacks, to be predicted as "unknown".
        overwrite: Whether an earlier run's files in `out` may be replaced.
    """
    if task not in (None, *_TASKS):
        raise UsageError(f"task is {task!r}. Choose classification or regression. For tags, train a method with fit.")
    if isinstance(target, list):
        if len(target) != 1:
            raise UsageError("adapt takes one target. Run it once for each.")
        (target,) = target
    folder = Path(out).expanduser()
    sources, (target,), given_labels = (_absolute([] if x is None else x) for x in (source, [target], labels))
    names = _class_names(classes, sources)
    check_folder(folder, overwrite, (*sources, target, *given_labels))
    # The estimator holds out source samples by itself.
    shared = {"source": sources if len(sources) > 1 else next(iter(sources), None), "target": target}
    shared |= {"val_fraction": 0.0, "eval_batch_size": 2048} | ({"labels_by_id": given_labels} if given_labels else {})
    reading = _given(label=label, similar_names=similar_names, unlabelled=unlabelled)
    table_options = _given(
        ignore=ignore or None,
        keep=keep or None,
        id_column=id_column,
        decimal=decimal,
        text_encoder=text_encoder,
        window=window,
    )
    image_options = _given(pixel_range=pixel_range)
    settings = _given(changed=changed, candidate=candidate, allow_unknown=allow_unknown or None)

    model_options: dict[str, Any] = {"estimator": "names" if names else "hedge", "settings": settings}
    if names:
        model_options["class_names"] = names
    if descriptions:
        model_options["descriptions"] = dict(descriptions)
    if descriptions and (changed or estimator is not None):
        raise UsageError("The candidates of changed and estimator do not read descriptions. Leave one of them out.")
    if names and (task == "regression" or changed or allow_unknown or estimator is not None):
        raise UsageError("task, changed, estimator and allow_unknown need a source. Name every class of the target.")

    with without_routine_messages():
        tables = Tables(**shared, **reading, **table_options)
        data: DomainDataModule = tables
        data_options = shared | reading | table_options | image_options
        if _kind(tables, kind) == "images":
            if table_options:
                raise UsageError(f"These are images, and only tables take {some(table_options)}.")
            if backbone in BUILT_IN:
                raise UsageError(f"{backbone} has no pretrained weights. Give siglip2 or a timm name as the backbone.")
            data = ImageFolders(**data_options)
        elif backbone is not None or image_options or descriptions:
            raise UsageError("These are tables, and only images take a backbone, a pixel_range or descriptions.")
        if not names:
            _choose_task(data, task)
        model_options |= {"task": data.task, "num_classes": len(names) or data.num_classes}
        plan = ImagePlan("mlp")
        if isinstance(data, ImageFolders):
            plan = _image_plan(data, backbone, model_options)
            data_options |= _given(source_sample=plan.source_sample)
            data.source_sample = plan.source_sample
        model_options |= _given(backbone=plan.backbone, allow_int8=plan.allow_int8 or None)

        options = reading | table_options | image_options | settings | _given(task=task, backbone=backbone, kind=kind)
        options |= _given(classes=",".join(names) or None)
        command = next_command([*sources, target], options, descriptions or {}, given_labels, folder)
        training = fit_command(sources, target, data.task, reading | image_options) if plan.is_blind else None
        findings = _run(data, _config(data, data_options, model_options), estimator, folder, command, training)
    rank_zero_info(f"{findings.summary()}\nWrote {some(FILES, len(FILES))} to {folder}")
    return findings


def _class_names(classes: str | Sequence[str] | None, sources: list[Any]) -> list[str]:
    if (classes is None) == (not sources):
        raise UsageError("Give either a labelled source, or for images the names of the classes (--classes).")
    names = [str(name).strip() for name in (classes.split(",") if isinstance(classes, str) else classes or ())]
    if classes is not None and (len({name.casefold() for name in names if name}) < max(len(names), 2)):
        raise UsageError(f"classes is {classes!r}. Give two or more different names, as in bike,mug.")
    return names


def _image_plan(data: ImageFolders, backbone: str | None, model_options: dict[str, Any]) -> ImagePlan:
    with suppress(BadImage):  # The run itself then names all bad images at once.
        return plan_for(data, backbone, partial(ClosedForm, **model_options), _trainer(data))
    return ImagePlan(backbone or DEFAULT_BACKBONE)


def _choose_task(data: DomainDataModule, stated: str | None) -> None:
    data.use_task(_TASKS[stated] if stated else data.suggested_task())
    if data.task == "regression":
        advice = "" if stated else ". If its numbers are classes, pass task='classification' (--task)"
        rank_zero_info(f"Source: regression on {some(data.class_names or ())}{advice}")
    else:
        rank_zero_info(f"Source: {data.num_classes} classes ({some(data.class_names or ())})")


def _run(
    data: DomainDataModule, config: dict[str, Any], estimator: Any, folder: Path, command: str, training: str | None
) -> Findings:
    model = ClosedForm(**config["model"]["init_args"])
    model.own_candidate = estimator
    trainer = Trainer(**config["trainer"], **QUIET)
    trainer.fit(model, data)
    with written_together(folder) as scratch:  # A failure spares an earlier run.
        trainer.save_checkpoint(scratch / "model.ckpt", weights_only=False)
        writer = PredictionWriter(scratch / "predictions.csv", announce=False)
        outputs: Any = Trainer(**config["trainer"], **QUIET, callbacks=[writer]).predict(model, data)
        findings = examine(model, outputs, data)
        findings.fit_command = training
        write_to_label(findings, scratch / "to_label.csv")
        (scratch / "report.html").write_text(report_page(findings, data, command), "utf-8", "backslashreplace")
        (scratch / "report.json").write_text(json.dumps(findings.as_data(), indent=1) + "\n", "utf-8")
        remark = "" if estimator is None else "# It lacks your own estimator, which only Python can pass.\n"
        text = yaml.safe_dump(config, sort_keys=False)
        (scratch / "config.yaml").write_text(f"# lightning-da fit --config config.yaml\n{remark}{text}", "utf-8")
    return findings


def _config(data: DomainDataModule, arguments: dict[str, Any], model_arguments: dict[str, Any]) -> dict[str, Any]:
    """The run, in the form that `lightning-da fit` takes."""
    # Data that was given in memory has no name to write down.
    roles = [role for role in ("source", "target", "labels_by_id") if role in arguments]
    unnamed = {role: None for role in roles if not all(isinstance(part, str) for part in _listed(arguments[role]))}
    return {
        "model": {"class_path": "ClosedForm", "init_args": model_arguments},
        "data": {"class_path": type(data).__name__, "init_args": arguments | unnamed},
        "trainer": _trainer(data),
    }


def _trainer(data: DomainDataModule) -> dict[str, Any]:
    # A table passes through no network, so a lower precision would gain nothing.
    precision = "32-true" if isinstance(data, Tables) else best_precision()
    return {"devices": 1, "precision": precision, "max_steps": 1, "limit_val_batches": 0}


def _listed(given: Any) -> list[Any]:
    return given if isinstance(given, list) else [given]


def _absolute(given: Any) -> list[Any]:
    """One input or several, with each path made absolute."""
    parts = []
    for part in _listed(given):
        if isinstance(part, str | PathLike):
            path = Path(part).expanduser().absolute()
            if not path.exists():
                raise UsageError(f"There is no folder or file at {path}.")
            part = str(path)
        parts.append(part)
    return parts


def _given(**options: Any) -> dict[str, Any]:
    """The options that were set, as plain data."""
    chosen = {name: value for name, value in options.items() if value is not None}
    return {name: value if isinstance(value, str | int) else list(value) for name, value in chosen.items()}


def _kind(tables: Tables, stated: Kind | None) -> Kind:
    """A file is read as a table first, which is all the reading that a table needs."""
    if stated not in (None, "images", "table"):
        raise UsageError(f"kind is {stated!r}. Choose images or table.")
    source, target = (tables.parts[role][0] if tables.parts[role] else None for role in ("source", "target"))
    if source is None:
        if stated == "table" or not isinstance(target, str) or not lists_images(Path(target)):
            raise UsageError(
                "Only images can be classified by the classes' names. For a table, give a labelled source."
            )
        return "images"
    is_folder = [isinstance(part, str) and Path(part).is_dir() for part in (source, target)]
    kind: Kind = "images" if is_folder[0] else stated or "table"
    if stated is None and not is_folder[0] and isinstance(source, str) and not tables.window:
        kind = kind_of(Path(source), lambda: tables.sources[0].values)
    if kind == "table" and is_folder[1]:
        raise UsageError("The source is a table and the target images. Give two folders of images, or two tables.")
    if kind == "images" and (stated == "table" or not isinstance(target, str) or not lists_images(Path(target))):
        raise UsageError("The source is images and the target a table. Give two folders of images, or two tables.")
    return kind
