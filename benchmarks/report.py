"""How long reports take to write, how large they are, and how they behave in headless Chromium.

Run it as `python benchmarks/report.py`. Chromium draws in software here, with no graphics card.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import workloads

import conefold as cf

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests" / "report"))
from chromium import Browser, find_programs

HCAS = workloads.SHARED / "public" / "nnet" / "HCAS_rect_v6_pra0_tau00_25HU_3000.nnet"

# Zoom in, then drag with an arrow key at every frame; give the times between frames.
MOVING = """
const canvas = document.querySelector(".stage canvas");
const press = (key) => canvas.dispatchEvent(new KeyboardEvent("keydown", { key }));
const frame = () => new Promise(requestAnimationFrame);
return (async () => {
  canvas.scrollIntoView();
  press("+");
  const times = [];
  for (let step = 0; step <= 60; step++) {
    press(step % 10 < 5 ? "ArrowLeft" : "ArrowRight");
    await frame();
    times.push(performance.now());
  }
  return times;
})();
"""
REDRAWING = """
const started = performance.now();
document.querySelector("form").dispatchEvent(new Event("input"));
return performance.now() - started;
"""


def cases():
    rng = np.random.default_rng(0)
    widths = [(2, 144), (144, 144), (144, 144), (144, 144), (144, 5)]
    weights = [rng.normal(0, (2 / n) ** 0.5, (m, n)) for n, m in widths]
    net = cf.Network.from_arrays(weights, [rng.normal(0, 0.15, m) for _, m in widths])
    yield "random, 2-D", net, cf.Box(-1, 1)
    if HCAS.exists():
        yield "HCAS, 3-D", cf.load(HCAS), None


def measure(browser, net, domain, path):
    cf.report(net, domain, path, progress=False)  # compiles
    started = time.perf_counter()
    cf.report(net, domain, path, progress=False)
    written = time.perf_counter()
    browser.open(path)
    opened = time.perf_counter()
    gaps = np.diff(browser.run(MOVING))
    redraw = min(browser.run(REDRAWING) for _ in range(5))
    assert not browser.complaints()
    return [
        f"{cf.count_regions(net, domain):,}",
        f"{written - started:.1f} s",
        f"{path.stat().st_size / 1e6:.1f} MB",
        f"{opened - written:.1f} s",
        f"{np.median(gaps):.0f} ms",
        f"{redraw:.0f} ms",
    ]


def main():
    if find_programs() is None:
        sys.exit("This needs chromium and chromedriver on the PATH.")
    print("| Network | Regions | Writing | Page | Opening | A frame while moving | Redrawing |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    browser = Browser()
    try:
        with tempfile.TemporaryDirectory() as folder:
            for name, net, domain in cases():
                figures = measure(browser, net, domain, Path(folder) / "report.html")
                print("|", " | ".join([name, *figures]), "|", flush=True)
    finally:
        browser.driver.quit()


if __name__ == "__main__":
    main()
