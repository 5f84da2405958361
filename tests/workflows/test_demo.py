import re

from PIL import Image

from lightning_da.workflows.demo import demo


def test_the_demo_adapts_draws_and_ends_with_both_accuracies(capsys, tmp_path):
    before, after = demo(picture=tmp_path / "demo.png", steps=400)
    assert after > before + 10
    assert re.findall(r"([\d.]+)%", capsys.readouterr().out.splitlines()[-1]) == [f"{before:.1f}", f"{after:.1f}"]
    assert Image.open("demo.png").width > 1000
