"""The findings of `adapt` as one HTML page, which loads nothing and runs no script."""

import base64
import io
import warnings
from dataclasses import replace
from pathlib import Path

import jinja2
from matplotlib.figure import Figure
from PIL import Image

from lightning_da.callbacks import figures
from lightning_da.datamodules import DomainDataModule, ImageFolders
from lightning_da.datamodules.images import ImageDomain, read_image
from lightning_da.networks import ImageSpec
from lightning_da.workflows.findings import Findings

_THUMBNAIL_SIDE = 128


def report_page(findings: Findings, data: DomainDataModule) -> str:
    names = findings.model.output_names
    shares = {"source labels": findings.source_counts, "target predictions": findings.target_counts}
    shares = {title: counts / counts.sum() for title, counts in shares.items()}
    thumbnails = []
    if isinstance(data, ImageFolders):
        (images,) = data.test_domains()
        assert isinstance(images, ImageDomain)
        spec = replace(images.spec, size=_THUMBNAIL_SIDE, channels=3, crop=False)
        thumbnails = [_thumbnail(images.root / images.files[sample.row], spec) for sample in findings.doubtful]
    environment = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)
    environment.filters["percent"] = "{:.1%}".format
    return environment.get_template("report.html").render(
        found=findings,
        estimator=findings.estimator,
        inputs={role: x if isinstance(x := data.parts[role][0], str) else "in memory" for role in ("source", "target")},
        classes=list(zip(names, findings.source_counts.tolist(), findings.target_counts.tolist(), strict=True)),
        maps=_png(_maps(findings)),
        bars=_png(figures.class_bars(shares, names, "Share of samples", shares=True)),
        thumbnails=thumbnails,
    )


def _maps(findings: Findings) -> Figure:
    figure, panels = figures.new_figure(8.4, 4.2, columns=2)
    after = [logits - logits.mean(1, keepdims=True) for logits in findings.after]
    for axes, sides, title in zip(panels, (findings.before, after), ("Before", "After"), strict=True):
        source, target = figures.project(*sides)
        figures.draw_domains(axes, source, target, title)
    return figure


def _png(figure: Figure) -> str:
    buffer = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):  # Of glyphs that the font lacks. The page's table has the names.
        figure.savefig(buffer, format="png", dpi=150)
    return _data_url(buffer, "png")


def _thumbnail(path: Path, spec: ImageSpec) -> str:
    buffer = io.BytesIO()
    Image.fromarray(read_image(path, spec).permute(1, 2, 0).numpy()).save(buffer, "JPEG", quality=85)
    return _data_url(buffer, "jpeg")


def _data_url(buffer: io.BytesIO, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(buffer.getvalue()).decode()}"
