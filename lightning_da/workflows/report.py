"""The findings of `adapt` as one HTML page, which loads nothing and runs no script."""

import base64
import io
from dataclasses import replace
from pathlib import Path

import jinja2
from PIL import Image

from lightning_da.datamodules import DomainDataModule, ImageFolders, Tables
from lightning_da.datamodules.images import ImageDomain, read_image
from lightning_da.networks import ImageSpec
from lightning_da.workflows.distributions import moved_columns
from lightning_da.workflows.findings import Findings, readable

_THUMBNAIL_SIDE = 128
_THUMBNAILS = 24
_EXAMPLE_SIDE = 80
_PICTURED_CLASSES = 100


def report_page(findings: Findings, data: DomainDataModule, next_command: str) -> str:
    info = findings.model.data_info
    assert info is not None
    thumbnails = {}
    examples = {}
    if isinstance(data, ImageFolders):
        (images,) = data.test_domains()
        assert isinstance(images, ImageDomain)
        spec = replace(images.spec, size=_THUMBNAIL_SIDE, channels=3, crop=False)
        asked = list(findings.to_label.items())[:_THUMBNAILS]
        thumbnails = {name: _thumbnail(images.root / images.files[row], spec) for row, name in asked}
        small = replace(spec, size=_EXAMPLE_SIDE)
        for name, rows in list(findings.examples.items())[:_PICTURED_CLASSES]:
            examples[name] = {images.files[row]: _thumbnail(images.root / images.files[row], small) for row in rows}
    inputs = {
        role: [part if isinstance(part, str) else "data in memory" for part in data.parts[role]]
        for role in ("source", "target")
    }
    counts = zip(findings.source_counts.tolist(), findings.target_counts.tolist(), strict=True)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"percent": "{:.1%}".format, "count": "{:,}".format, "readable": readable}
    return environment.get_template("report.html").render(
        found=findings,
        estimator=findings.estimator,
        info=info,
        inputs=inputs,
        classes=dict(zip(findings.model.output_names, counts, strict=False)),
        moved=moved_columns(data, info.columns, info.channels) if isinstance(data, Tables) else [],
        thumbnails=thumbnails,
        examples=examples,
        is_table=isinstance(data, Tables),
        next_command=next_command,
    )


def _thumbnail(path: Path, spec: ImageSpec) -> str:
    buffer = io.BytesIO()
    Image.fromarray(read_image(path, spec).permute(1, 2, 0).numpy()).save(buffer, "JPEG", quality=85)
    return f"data:image/jpeg;base64,{base64.b64encode(buffer.getvalue()).decode()}"
