"""The manual."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import matchwatch

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


def test_the_python_page_runs(tmp_path):
    (example,) = examples(ROOT / "docs/python.md")
    subprocess.run([sys.executable, "-c", example], cwd=tmp_path, check=True)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_examples_import_public_names(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
    for names in re.findall(r"from matchwatch import (.*)", "".join(examples(page))):
        assert {name.split()[0] for name in names.split(", ")} <= set(matchwatch.__all__)
