import re
from pathlib import Path

import pytest

from benchmarks.tables import with_tables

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


@pytest.mark.parametrize(("name", "results"), [("training.md", {"logits"}), ("methods.md", {"labels", "model"})])
def test_python_examples_run(name, results):
    scope = {"__name__": "example"}
    for block in re.findall(r"```python\n(.*?)```", (ROOT / "docs" / name).read_text("utf-8"), re.DOTALL):
        exec(block, scope)
    assert results <= scope.keys()
