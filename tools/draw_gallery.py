"""Run scripts of examples/, and keep their pictures for docs/gallery.md.

python tools/draw_gallery.py [NAME ...]
"""

import contextlib
import runpy
import sys
import tempfile
from pathlib import Path

import matplotlib
from PIL import Image

ROOT = Path(__file__).resolve().parents[1]
IMAGES = ROOT / "docs" / "images" / "gallery"


def draw(name):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")
        with Image.open(f"{name}.png") as picture:
            small = picture.convert("RGB").quantize(256)  # a palette halves the file
    small.save(IMAGES / f"{name}.png", optimize=True)


if __name__ == "__main__":
    matplotlib.use("agg")
    IMAGES.mkdir(exist_ok=True)
    for name in sys.argv[1:] or sorted(path.stem for path in ROOT.glob("examples/*.py")):
        draw(name)
