"""What MkDocs needs to show pages that are written to be read in the checkout too."""

import re
from pathlib import Path

from mkdocs.structure.files import File

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"


def on_files(files, config):
    """The site has no `examples/` beside it, so each script becomes a page."""
    for script in sorted(EXAMPLES.glob("*.py")):
        picture = f"![What the script draws](../images/gallery/{script.stem}.png)"
        code = script.read_text(encoding="utf-8")
        page = f"# {script.name}\n\n{picture}\n\n```python\n{code}```\n"
        files.append(File.generated(config, f"examples/{script.stem}.md", content=page))
    return files


def on_page_markdown(markdown, **context):
    return re.sub(r"\(\.\./(examples/\w+)\.py\)", r"(\1.md)", markdown)
