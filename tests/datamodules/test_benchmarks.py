import hashlib
import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import torch
from PIL import Image
from torchvision.datasets import SVHN, USPS

from lightning_da.cli import main
from lightning_da.datamodules import PACS, Digits, ImageCLEF, Office31, OfficeCaltech10, OfficeHome, VisDA2017
from lightning_da.errors import UsageError
from tests.toys import write_classes, write_digits, write_image

SHARED = "back_pack bike calculator headphones keyboard laptop_computer monitor mouse mug projector".split()
UNKNOWN = "pen phone printer punchers ring_binder ruler scissors speaker stapler tape_dispenser trash_can".split()
SOURCE_ONLY = """bike_helmet bookcase bottle desk_chair desk_lamp desktop_computer file_cabinet letter_tray mobile_phone
paper_notebook""".split()
OFFICE = sorted(SHARED + UNKNOWN + SOURCE_ONLY)


def target_classes(data):
    return sorted({Path(file).parent.name for file in data.target_ids()})


@pytest.mark.filterwarnings("ignore:.*classes that the source lacks")
def test_office31_splits_by_name():
    for domain in ("amazon", "webcam"):
        write_classes(f"data/{domain}/images", OFFICE, count=1)
    partial, universal = (
        Office31("data", "Amazon", "webcam", setting=s, image_size=4) for s in ("partial", "universal")
    )
    assert (partial.class_names, target_classes(partial)) == (OFFICE, SHARED)
    assert next(iter(partial.predict_dataloader())).y.tolist() == [0, 1, 5, 10, 11, 12, 15, 16, 17, 22]
    assert universal.class_names == sorted(SHARED + SOURCE_ONLY)
    assert target_classes(universal) == sorted(SHARED + UNKNOWN)


@pytest.mark.filterwarnings("ignore:.*classes that the source lacks")
@pytest.mark.parametrize(
    ("benchmark", "folders", "splits"),
    [
        (Office31, ["office31/amazon/images", "office31/webcam/images"], {"open": (10, 0, 11)}),
        (
            OfficeHome,
            ["OfficeHomeDataset_10072016/Art", "OfficeHomeDataset_10072016/Real World"],
            {"partial": (25, 40, 0), "open": (25, 0, 40), "universal": (10, 5, 50)},
        ),
        (VisDA2017, ["train", "validation"], {"partial": (6, 6, 0), "open": (6, 0, 6), "universal": (6, 3, 3)}),
        (PACS, ["PACS/kfold/photo", "PACS/kfold/sketch"], {}),
        (OfficeCaltech10, ["office_caltech_10/amazon", "office_caltech_10/webcam"], {"partial": (5, 5, 0)}),
    ],
)
def test_archives_load_as_they_unpack(benchmark, folders, splits):
    for folder in folders:
        write_classes(Path("data", folder), [f"class{n:02d}" for n in range(benchmark.total_classes)], count=1)
    for setting, expected in {"closed": (benchmark.total_classes, 0, 0), **splits}.items():
        data = benchmark(root="data", setting=setting, image_size=4)
        source, target = set(data.class_names), set(target_classes(data))
        assert (len(source & target), len(source - target), len(target - source)) == expected


def test_another_data_set_with_the_same_domain_names_is_never_read():
    for folder in ("office31/amazon", "office31/webcam"):
        write_classes(f"data/{folder}", OFFICE, count=1)
    with pytest.raises(UsageError, match="31 classes, but OfficeCaltech10 is defined on all 10"):
        OfficeCaltech10("data").train_dataloader()
    write_classes("data/clipart", ["aircraft_carrier", "airplane"], count=1)
    with pytest.raises(UsageError, match="defined on all 65"):
        OfficeHome("data", "clipart").train_dataloader()
    write_classes("data/OfficeHomeDataset/Clipart", [f"class{n}" for n in range(65)], count=1)
    assert OfficeHome("data", "clipart", "clipart").num_classes == 65


def test_visda_has_its_standard_open_set_classes():
    names = "aeroplane bicycle bus car horse knife motorcycle person plant skateboard train truck".split()
    for folder in ("train", "validation"):
        write_classes(f"data/{folder}", names, count=1)
    assert VisDA2017("data", setting="open").class_names == "bicycle bus car motorcycle train truck".split()


def test_imageclef_reads_its_lists():
    Path("data/image_CLEF/list").mkdir(parents=True)
    for letter in "cp":
        lines = [
            f"/data/office/image_CLEF/{letter}/{write_image(f'data/image_CLEF/{letter}/{n}.jpg').name} {n}"
            for n in range(11, -1, -1)
        ]
        Path(f"data/image_CLEF/list/{letter}List.txt").write_text("\n".join(lines))
    assert next(iter(ImageCLEF("data", "c", "pascal", image_size=4).predict_dataloader())).y[-2:].tolist() == [1, 0]


def test_surf_features_are_normalised_within_each_domain():
    Path("data").mkdir()
    for name in ("Caltech10", "webcam"):
        counts = np.zeros((10, 800))
        counts[:, :2] = [[1, 3], [30, 10]] * 5
        scipy.io.savemat(f"data/{name}_SURF_L10.mat", {"fts": counts, "labels": np.arange(10, 0, -1)[:, None]})
    data = OfficeCaltech10("data", "caltech", "webcam", features="surf")
    (batch,) = data.predict_dataloader()
    assert (data.class_names[-2:], batch.y[:2].tolist()) == (["9", "10"], [9, 8])
    assert batch.x[:2, :3].tolist() == [[-1, 1, 0], [1, -1, 0]]


def test_mistakes_say_what_to_do():
    with pytest.raises(UsageError, match=r"Get Office31 from https://.*unpack"):
        Office31("nowhere").train_dataloader()
    with pytest.raises(UsageError, match="Choose from amazon, dslr, webcam"):
        Office31(target="webcan")
    with pytest.raises(UsageError, match="no standard partial split"):
        PACS(setting="partial")
    with pytest.raises(UsageError, match=r"mnist_m_train_labels\.txt"):
        Digits("nowhere", "mnist_m", "mnist_m").prepare_data()
    write_classes("data/amazon")
    with pytest.raises(UsageError, match="defined on all 31"):
        Office31(setting="open").train_dataloader()


@pytest.mark.parametrize("name", ["mnist", "usps", "svhn", "mnist_m"])
def test_digit_sets_have_one_shape_and_the_right_labels(name, monkeypatch):
    monkeypatch.setattr(SVHN, "_check_integrity", lambda self: True)  # It knows the real files' checksums.
    data = Digits(write_digits("data"), "mnist", name, target_classes=[0, 7], batch_size=4)
    x_s, _, x_t = next(iter(data.train_dataloader()))
    assert x_s.shape == x_t.shape == (4, 3, 32, 32)
    assert next(iter(data.predict_dataloader())).y.tolist() == [0, 7, 0, 7]


@pytest.mark.parametrize(("usps_size", "side"), [("stretched", 28), ("padded", 20)])
@pytest.mark.parametrize("role", ["source", "target", "target_test"])
def test_usps_fills_the_image_or_has_the_size_of_mnists_digits(usps_size, side, role):
    from lightning_da.networks import ImageSpec

    data = Digits(write_digits("data"), "mnist", "usps", usps_size=usps_size)
    x = data.open("usps", role, data.describe(ImageSpec(28, fixed_size=True))).inputs(torch.tensor([0]))
    margin = (28 - side) // 2
    inked = [margin <= position < margin + side for position in range(28)]
    assert x[0, 0].any(0).tolist() == x[0, 0].any(1).tolist() == inked


@pytest.mark.parametrize(("target", "usps_size"), [("usps", "small"), ("mnist_m", "padded")])
def test_a_usps_size_that_cannot_take_effect_is_refused(target, usps_size):
    with pytest.raises(UsageError, match="usps_size"):
        Digits("data", "mnist", target, usps_size=usps_size)


def test_mnist_m_loses_its_margin_instead_of_shrinking():
    from lightning_da.networks import ImageSpec

    data = Digits(write_digits("data"), "mnist", "mnist_m")
    x = data.open("mnist_m", "target", data.describe(ImageSpec(28, fixed_size=True))).inputs(torch.tensor([0]))
    stored = np.array(Image.open("data/mnist_m/mnist_m_train/00000000.png"))
    np.testing.assert_array_equal(x[0].permute(1, 2, 0), stored[2:30, 2:30])


@pytest.mark.parametrize("fault", ["404", "page", "half"])
def test_a_failed_download_leaves_nothing_and_a_retry_works(fault, monkeypatch):
    archive, answers = (write_digits("mirror") / "usps.bz2").read_bytes(), []
    shutil.rmtree("mirror")

    class Mirror(BaseHTTPRequestHandler):
        def do_GET(self):
            # The training file arrives whole, so that the failure comes half-way.
            answer = answers[0] if self.path.endswith("t.bz2") else "whole"
            self.send_response(404 if answer == "404" else 200)
            self.end_headers()
            self.wfile.write({"whole": archive, "half": archive[:999]}.get(answer, b"<html>Sign in</html>"))

        do_HEAD = do_GET

    with HTTPServer(("127.0.0.1", 0), Mirror) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        for split, name in (("train", "usps.bz2"), ("test", "usps.t.bz2")):
            url = f"http://127.0.0.1:{server.server_port}/{name}"
            monkeypatch.setitem(USPS.split_list, split, [url, name, hashlib.md5(archive).hexdigest()])
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        answers[:] = [fault]
        with pytest.raises(SystemExit, match=r"Could not download usps.*data holds usps\.bz2, usps\.t\.bz2"):
            main(["fit", "--model=DANN", "--data=Digits", "--data.source=usps"])
        assert not list(Path("data").iterdir())
        answers[:] = ["whole"]
        assert len(Digits("data", "usps", "usps").target_ids()) == 20
        server.shutdown()
