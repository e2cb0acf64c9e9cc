"""Reports in a browser: nothing on the console, no request, and controls that do what they say."""

import re

import numpy as np
import pytest
import scipy.sparse
from chromium import PHONE, Browser, find_programs
from pages import HOSTILE, random_net, signs

import conefold as cf
from conefold.cli.commands.demo import _tell_story
from conefold.views.style import PALETTE

NET = random_net(2, 8, 8, 3, feature_names=["speed", "height"], class_names=["L", HOSTILE, "R"])
SQUARE = cf.Box(-2, 2)
PLANE, SOLID = ".plane .stage canvas", ".solid .stage canvas"
LEFT, RIGHT, TOP, BOTTOM = 70, 8, 8, 44  # the margins of a plane's canvas


@pytest.fixture(scope="module")
def chromium():
    if find_programs() is None:
        pytest.skip("needs chromium and chromedriver on the PATH")
    browser = Browser()
    yield browser
    browser.driver.quit()


@pytest.fixture
def browser(chromium):
    yield chromium
    assert chromium.complaints() == []


@pytest.fixture(scope="module")
def flat(tmp_path_factory):
    X = np.random.default_rng(0).uniform(-2, 2, (30, 2))
    path = tmp_path_factory.mktemp("report") / "flat.html"
    return cf.report(NET, SQUARE, path, points=X, labels=NET.predict(X), title=HOSTILE)


def picture(browser, canvas=PLANE):
    browser.settle()
    return browser.run("return arguments[0].toDataURL()", browser.find(canvas))


def colours_at(browser, canvas, pixels):
    script = (
        "const copy = new OffscreenCanvas(arguments[0].width, arguments[0].height)"
        ".getContext('2d', {willReadFrequently: true}); copy.drawImage(arguments[0], 0, 0);"
        "return arguments[1].map(([x, y]) => [...copy.getImageData(x, y, 1, 1).data])"
    )
    return np.array(browser.run(script, browser.find(canvas), np.asarray(pixels).tolist()))[:, :3]


def nearest_class(colours, n_classes):
    """By hue: tints and shades of a colour all point one way from grey."""
    palette = np.array([list(bytes.fromhex(colour[1:])) for colour in PALETTE[:n_classes]])
    hues, known = (rgb - rgb.mean(axis=1, keepdims=True) for rgb in (colours, palette))
    return np.argmax(hues @ (known / np.linalg.norm(known, axis=1, keepdims=True)).T, axis=1)


def place_of(browser, pixels):
    """Where pixels of the whole picture lie in SQUARE."""
    size = browser.find(PLANE).size
    inner = np.array([size["width"] - LEFT - RIGHT, size["height"] - TOP - BOTTOM])
    return ((np.asarray(pixels) - [LEFT, TOP]) / inner - 0.5) * [4, -4]


def numbers(text):
    return [float(it) for it in re.findall(r"-?[\d.]+(?:e-?\d+)?", re.sub(r"−\s?", "-", text))]


def pointed_at(browser, *pixel):
    browser.mouse("mouseMoved", PLANE, *pixel)
    return numbers(browser.find(".inspector p").text.partition(":")[0])


def slide(browser, name, value):
    script = (
        "arguments[0].value = arguments[1]; arguments[0].form.dispatchEvent(new Event('input'))"
    )
    browser.run(script, browser.find(f"[name={name}]"), value)


def test_each_pixel_has_the_colour_of_its_class(browser, flat):
    browser.open(flat)
    for name in ("data", "folds", "boundary"):
        browser.find(f"[name={name}]").click()
    pixels = np.random.default_rng(0).integers([LEFT + 2, TOP + 2], 560, (300, 2))
    expected = NET.predict(place_of(browser, pixels + 0.5))
    assert len(set(expected)) > 1
    # A few lie on a name, or astride the boundary.
    assert np.mean(nearest_class(colours_at(browser, PLANE, pixels), 3) == expected) > 0.97
    assert browser.driver.title == browser.find("h1").text == HOSTILE
    assert not browser.find_all("img")


@pytest.mark.parametrize("sparse", [False, True])
def test_pointing_gives_the_formula_and_pattern(browser, tmp_path, sparse):
    as_stored = scipy.sparse.csr_array if sparse else np.asarray
    layers = [cf.Layer(as_stored(it.weight), it.bias, it.slope) for it in NET.layers]
    layers[1] = cf.Layer(layers[1].weight, layers[1].bias, [0, 0.1, -1, 1] * 2)
    net = cf.Network(layers, feature_names=["speed", "height"], class_names=list("LSR"))
    browser.open(cf.report(net, SQUARE, tmp_path / "page.html"))
    for pixel in [(150, 100), (400, 330)]:
        x = place_of(browser, pixel)
        assert pointed_at(browser, *pixel) == pytest.approx(x, abs=0.02)
        region = cf.region_at(net, x)
        lines = [line.text for line in browser.find_all(".formula")]
        assert re.fullmatch(r"L = \S+·speed [+−]\s\S+·height [+−]\s\S+", lines[0])
        expected = np.column_stack([region.weight, region.bias])
        assert np.array([numbers(line) for line in lines]) == pytest.approx(expected, rel=1e-3)
        shown = browser.run("return [...document.querySelectorAll('i')].map((i) => !!i.className)")
        assert shown == np.hstack(signs(net, x[None])).ravel().tolist()


def test_a_click_keeps_a_region(browser, flat):
    browser.open(flat).drag(PLANE, (150, 100))
    kept = pointed_at(browser, 150, 100)
    assert pointed_at(browser, 400, 330) == kept
    browser.drag(PLANE, (150, 100))
    assert pointed_at(browser, 400, 330) != kept


def test_zooming_and_dragging(browser, flat):
    whole = picture(browser.open(flat))
    fixed, other = pointed_at(browser, 300, 200), pointed_at(browser, 400, 200)
    browser.mouse("mouseWheel", PLANE, 300, 200, deltaX=0, deltaY=-400 * np.log(2))
    browser.wait_for("return document.querySelector('.zoomed')")  # a wheel is passed on late
    assert picture(browser) != whole
    assert pointed_at(browser, 500, 200) == pytest.approx(other, abs=0.02)
    browser.drag(PLANE, (300, 200), (330, 220), (360, 250))
    assert pointed_at(browser, 360, 250) == pytest.approx(fixed, abs=0.02)
    browser.find("[name=reset]").click()
    assert picture(browser) == whole
    browser.find(PLANE).send_keys("+")
    assert picture(browser) != whole


def test_layers_shades_and_switches(browser, flat):
    seen = [picture(browser.open(flat))]
    slide(browser, "layers", 1)
    first = cf.count_regions(cf.Network(NET.layers[:1]), SQUARE)
    assert browser.find("output").text == f"After 1 of 2 layers: {first} regions"
    seen.append(picture(browser))
    for control in ("value=gradient", "value=size", "name=folds", "name=boundary", "name=data"):
        browser.find(f"[{control}]").click()
        seen.append(picture(browser))
    assert len(set(seen)) == len(seen)


def test_a_mesh_shows_the_class_behind_it_from_every_side(browser, tmp_path):
    ball = cf.Network([cf.Layer(np.eye(3), slope=-1), cf.Layer([[-1, -1, -1]], 1.0, slope=1)])
    browser.open(cf.report(ball, cf.Box(-1.2, 1.2), tmp_path / "page.html"))  # class 1 is inside
    size, views = browser.find(SOLID).size, set()
    middle = [(size["width"] // 2 + 9, size["height"] // 2 + 14)]
    for _ in range(3):
        assert nearest_class(colours_at(browser, SOLID, middle), 2) == [1]
        views.add(picture(browser, SOLID))
        browser.drag(SOLID, (100, 300), (400, 220))
    for box in browser.find_all(".classes input"):
        box.click()
    assert not colours_at(browser, SOLID, middle).any()
    browser.find_all("[role=tab]")[2].click()
    assert len(views) == 3
    assert picture(browser)
    shown = [panel.is_displayed() for panel in browser.find_all("[role=tabpanel]")]
    assert shown == [False, False, True]


@pytest.mark.parametrize("widths", [(1, 6, 3), (2, 6, 1), (2, 2), (30, 5, 12)])
def test_a_phone_needs_no_scrolling_sideways(browser, tmp_path, widths):
    net = random_net(*widths, feature_names=[f"{i}{'long' * 20}" for i in range(widths[0])])
    browser.open(cf.report(net, None, tmp_path / "page.html", title="long" * 30), PHONE)
    browser.drag(PLANE, (150, 60))
    assert "long" in browser.find(".formula").text
    assert browser.run("return document.documentElement.scrollWidth") == PHONE[0]


def test_the_page_may_ask_for_nothing(chromium, flat):
    script = (
        "fetch(arguments[0]).catch(() => {});"
        "return new Promise((done) => addEventListener('securitypolicyviolation',"
        " (event) => done(event.effectiveDirective)))"
    )
    assert chromium.open(flat).run(script, "data:,anything") == "connect-src"
    assert chromium.complaints()  # so the other tests would notice


def test_the_story(browser, tmp_path):
    built = _tell_story(tmp_path / "story.html")
    assert [layer.n_outputs for layer in built.layers] == [3, 1, 2]
    flat = picture(browser.open(tmp_path / "story.html"), ".lift .stage canvas")
    slide(browser, "fold", 100)
    assert picture(browser, ".lift .stage canvas") != flat
    assert len(browser.find_all(".pair .plane")) == 2
    text = browser.find("main").text
    assert re.search(r"loss is (exactly )?zero", text)
    assert "points right 400 of 400 400 of 400" in text
