"""Every Python block of the README and the manual runs as it is written."""

import re
import textwrap

import numpy as np
import pytest
from reader import ROOT, as_a_reader

import conefold as cf

BLOCK = re.compile(r"^( *)```python\b.*?\n(.*?)^\1```", re.MULTILINE | re.DOTALL)
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def run_page(page):
    """Top to bottom in one namespace. A traceback shows the page's own lines."""
    text, namespace = page.read_text(encoding="utf-8"), {"__name__": "__main__"}
    for block in BLOCK.finditer(text):
        lines_before = "\n" * text.count("\n", 0, block.start(2))
        exec(compile(lines_before + textwrap.dedent(block[2]), page, "exec"), namespace)


def save_own_model(path):
    """The README is about the reader's own model: any classifier of two inputs."""
    rng = np.random.default_rng(3)
    weights = [rng.normal(size=shape) for shape in [(8, 2), (8, 8), (3, 8)]]
    cf.Network.from_arrays(weights, [0.1, 0.0, 0.0]).save(path)


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if BLOCK.search(page.read_text(encoding="utf-8"))],
    ids=lambda page: page.name,
)
def test_page_runs(page, tmp_path):
    if page.name == "README.md":
        save_own_model(tmp_path / "model.onnx")
    with as_a_reader(tmp_path):
        run_page(page)


def test_a_wrong_block_fails_at_its_line(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("```python\nx = 0\n```\n```sh\nls\n```\n- so\n  ```python\n  1 / x\n  ```")
    with pytest.raises(ZeroDivisionError) as caught:
        run_page(page)
    assert caught.traceback[-1].lineno + 1 == 9


def test_the_readme_links_to_the_pages_of_the_site():
    """`make docs` checks that the site's pages exist, but it does not read the README."""
    readme, site = ((ROOT / name).read_text("utf-8") for name in ("README.md", "mkdocs.yml"))
    pages = set(re.findall(r" ([\w-]+\.md)$", site, re.MULTILINE)) - {"index.md"}
    assert set(re.findall(r"\(docs/([\w-]+\.md)", readme)) == pages
