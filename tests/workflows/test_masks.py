"""From two folders to masks, an export and a comparison, as a user goes."""

from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
import yaml
from PIL import Image

from lightning_da import SourceOnly, export, load, predict
from lightning_da.callbacks import ConfusionMatrix, MaskComparison, figures
from lightning_da.cli import main
from lightning_da.datamodules import SegmentationFolders
from lightning_da.errors import UsageError
from tests.cells import TwoLevels, save, segmenter, write_cells
from tests.toys import trainer

COLOURS = np.array([[0, 0, 0], [0, 128, 0], [128, 0, 0]], np.uint8)
SHAPES = [(33, 50), (40, 32)]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """Two folders with coloured masks, and DACS trained on them from the command line."""
    root = tmp_path_factory.mktemp("masks")
    write_cells(root / "lab", 6, encode=COLOURS.__getitem__)
    write_cells(root / "field", 3, tint=20, seed=1, shapes=SHAPES, encode=COLOURS.__getitem__)
    data = ["--data", "SegmentationFolders", f"--data.source={root / 'lab'}", f"--data.target={root / 'field'}"]
    run = ["--trainer.max_steps=6", "--trainer.logger=false", f"--trainer.default_root_dir={root}"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LIGHTNING_DA_CACHE", str(root / "cache"))
        patch.setenv("PL_GLOBAL_SEED", "0")
        main(["fit", "--model", "DACS", *data, "--data.crop_size=32", "--trainer.precision=32", *run])
    return root


@pytest.fixture
def checkpoint(project):
    return project / "checkpoints/last.ckpt"


def test_masks_have_each_images_size_and_the_sources_colours(project, checkpoint, capsys):
    model = load(checkpoint)
    expected = model.predict(project / "field")
    assert [mask.shape for mask in expected] == [*SHAPES, SHAPES[0]]
    table = predict(model, project / "field", "by_function")
    assert table["share_#008000"].tolist() == pytest.approx([(mask == 1).mean() for mask in expected])
    data = ["--data=SegmentationFolders", f"--data.target={project / 'field'}", "--trainer.precision=32"]
    main(["predict", f"--ckpt_path={checkpoint}", *data, "--out=by_trainer"])
    for folder in ("by_function", "by_trainer"):
        for number, mask in enumerate(expected):
            np.testing.assert_array_equal(Image.open(f"{folder}/{number}.png").convert("RGB"), COLOURS[mask])

    main(["predict", str(checkpoint), str(project / "field/images/1.png")])
    assert "Wrote 1 masks to predictions" in capsys.readouterr().out
    assert Image.open("predictions/1.png").size == (32, 40)


def test_no_file_is_replaced_unasked_and_no_image_at_all(project, checkpoint):
    with pytest.raises(UsageError, match=r"already holds 0\.png"):
        predict(checkpoint, project / "field", project / "field/masks")
    with pytest.raises(UsageError, match="holds the images"):
        predict(checkpoint, project / "field", project / "field/images", overwrite=True)


def test_images_that_differ_in_their_extension_get_a_mask_each(checkpoint):
    for name in ("a.png", "a.jpg", "day/b.jpg"):
        save(Path("new", name), np.zeros((8, 8), np.uint8))
    predict(checkpoint, "new", "out")
    assert {path.as_posix() for path in Path("out").rglob("*.png")} == {
        "out/a.jpg.png",
        "out/a.png.png",
        "out/day/b.png",
    }


@pytest.mark.parametrize("name", ["model.pt2", "model.onnx"])
def test_an_export_takes_any_size(name):
    model = segmenter(SourceOnly, backbone=TwoLevels()).eval()
    export(model, name, example=torch.zeros(1, 3, 64, 64, dtype=torch.uint8))
    for shape in ((1, 3, 64, 64), (3, 3, 45, 170)):
        x = torch.randint(256, shape, dtype=torch.uint8)
        if name.endswith("pt2"):
            logits = torch.export.load(name).module()(x)
        else:
            logits = torch.from_numpy(onnxruntime.InferenceSession(name).run(None, {"x": x.numpy()})[0])
        torch.testing.assert_close(logits, model(x), atol=1e-4, rtol=1e-4)


def test_the_picture_has_the_baseline_beside_the_adapted_mask(project, checkpoint, monkeypatch):
    drawn = []
    draw = figures.mask_columns
    monkeypatch.setattr(figures, "mask_columns", lambda *parts: drawn.append(parts[1]) or draw(*parts))
    model = segmenter(SourceOnly)
    data = SegmentationFolders(project / "lab", project / "field")
    trainer(callbacks=[MaskComparison(checkpoint, count=2, folder="plots")]).test(model, data, verbose=False)
    assert Path("plots/test_masks.png").is_file()
    assert list(drawn[0]) == ["Source only", "SourceOnly", "True mask"]
    for column, predicting in (("Source only", load(checkpoint)), ("SourceOnly", model)):
        for mask, expected in zip(drawn[0][column], predicting.predict(project / "field")[:2], strict=True):
            np.testing.assert_array_equal(mask, expected)
    with pytest.raises(UsageError, match="the task is segmentation"):
        trainer(callbacks=[ConfusionMatrix()]).test(model, data)


def test_compare_shows_the_mean_iou_beside_a_baseline(project, capsys):
    plan = {
        "methods": ["FDA"],
        "tasks": {"lab→field": {"source": str(project / "lab"), "target": str(project / "field")}},
        "options": {"data": "SegmentationFolders", "data.crop_size": 32, "trainer.max_steps": 2},
        "seeds": [0],
    }
    Path("plan.yaml").write_text(yaml.safe_dump(plan))
    main(["compare", "plan.yaml"])
    printed = capsys.readouterr().out
    assert all(part in printed for part in ("| SourceOnly |", "| FDA ", "Target miou in percent"))
