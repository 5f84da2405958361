import re
import shlex
from functools import wraps
from pathlib import Path

import pytest
from lightning import Trainer

import lightning_da.methods
from benchmarks.tables import with_tables
from lightning_da.cli import main
from lightning_da.networks import backbones
from tests.cells import write_cells
from tests.toys import write_classes

ROOT = Path(__file__).parents[1]
PAGES = pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name
)


@PAGES
def test_tables_match_the_result_files(page):
    assert page.read_text("utf-8") == with_tables(page.read_text("utf-8"))


@PAGES
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.is_file()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.fixture
def workspace(benchmark_root, tiny_siglip, monkeypatch):
    """The files that the pages speak of, a tiny network for each download, and runs of two steps on one device."""
    for folder, count in {"photos": 10, "paintings": 3, "sketches": 4, "few": 1}.items():
        write_classes(folder, count=count)
    for name in ("lab.csv", "field.csv"):
        Path(name).write_text("a,b,fault\n" + "".join(f"{n % 2},{n},{'xy'[n % 2]}\n" for n in range(30)))
    for name in ("wine.csv", "must.csv"):
        Path(name).write_text("acid,alcohol\n" + "".join(f"{n % 7},{9 + n / 10}\n" for n in range(30)))
    for name in ("tickets.csv", "new_tickets.csv"):
        Path(name).write_text("words,tags\n" + "".join(f"{n % 7},{'bug;' * (n % 2)}urgent\n" for n in range(30)))
    write_cells("lab")
    write_cells("field", seed=1, encode=None)
    Path("data").symlink_to(benchmark_root)
    timm_backbone = backbones._timm_backbone
    monkeypatch.setattr(backbones, "_timm_backbone", lambda *_: timm_backbone("test_resnet", False, 32))
    stock = Trainer.__init__

    @wraps(stock)
    def brief(self, **options):
        stock(self, **options | {"max_steps": 2, "devices": 1, "accelerator": "cpu"})

    monkeypatch.setattr(Trainer, "__init__", brief)


@PAGES
def test_code_and_commands_run(page, workspace):
    scope = {"__name__": "example"}
    for language, block in re.findall(r"```(\w+)\n(.*?)```", page.read_text("utf-8"), re.DOTALL):
        if language == "python":
            exec(block, scope)
        elif language == "yaml":
            Path(block.split()[1]).write_text(block, "utf-8")
        for line in re.findall(r"^lightning-da (.*)", block.replace("\\\n", ""), re.MULTILINE):
            try:
                main(shlex.split(line, comments=True))
            except SystemExit as stop:  # As after --help.
                assert stop.code == 0, line


def test_the_methods_page_has_every_method():
    page = (ROOT / "docs/methods.md").read_text("utf-8")
    assert [name for name in lightning_da.methods.__all__ if f"| {name} |" not in page] == ["ClosedForm"]
