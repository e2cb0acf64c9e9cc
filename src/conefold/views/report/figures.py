"""The elements that the scripts bring to life: a canvas, its controls and its numbers."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any
from xml.etree.ElementTree import Element

from conefold.views.markup import Content, tag
from conefold.views.report.packing import as_script, packed_layers
from conefold.views.report.planes import Plane, bending_layers
from conefold.views.report.solids import Solid
from conefold.views.report.subject import Subject
from conefold.wording import counted


def about(subject: Subject, *contents: Content) -> Element:
    """An element whose figures all show this subject, and share its names and its network."""
    net = subject.network
    outputs = ["logit" if net.head else "output"] if net.n_outputs == 1 else subject.class_names
    model = {
        "inputs": subject.input_names,
        "outputs": outputs,
        "classes": {"names": subject.class_names, "colours": subject.class_colours},
        "groups": subject.groups,
        "head": net.head,
        "decision": net.decision,
        "bending": bending_layers(net),
        "layers": packed_layers(net),
    }
    return tag("div.subject", as_script(model), *contents)


def plane_figure(subject: Subject, plane: Plane) -> Element:
    if plane.drawing is None:
        return tag("div", *remarks(plane.remarks))
    drawing, is_line = plane.drawing, len(plane.cut.names) == 1
    shades = ["class", "gradient", "size", *["output"] * ("levels" in drawing and not is_line)]
    first = "output" if subject.is_scalar and not is_line else "class"
    choices = (
        tag(
            "label",
            tag("input", type="radio", name="shade", value=shade, checked=_when(shade == first)),
            shade,
        )
        for shade in shades
    )
    depth = len(bending_layers(subject.network))
    slider = tag("input", type="range", name="layers", min=1, max=max(depth, 1), value=depth or 1)
    side = [
        tag("fieldset.choices", tag("legend", "Colour by"), *choices),
        tag("label.slider", tag("output"), slider, hidden=_when(depth < 2)),
        tag("div.switches", _switch("folds"), _switch("boundary"), _data_switch(drawing)),
        tag("div.key"),
        tag("div.inspector", tag("p.quiet", "Point at a region, or click to keep it.")),
    ]
    found = counted(plane.regions, "linear region")
    if plane.pieces is not None:
        found += f" and {counted(plane.pieces, 'straight piece' if not is_line else 'point')}"
        found += " of boundary"
    caption = f"{found}. Scroll or pinch to zoom, and drag to move."
    where = tag("p", plane.cut.where) if plane.cut.where else None
    return tag("div", where, _figure("plane", drawing, side, caption, plane.remarks))


def solid_figure(solid: Solid) -> Element:
    if solid.drawing is None:
        return tag("div", *remarks(solid.remarks))
    if not solid.pieces:
        return tag("div", tag("p", "One class wins everywhere here."), *remarks(solid.remarks))
    side = [
        tag("fieldset.classes", tag("legend", "Show the surface of")),
        tag("div.switches", _data_switch(solid.drawing)),
        tag("div.key"),
        tag("p.quiet", "A piece has the colour of the class that lies behind it, so each class "
            "looks like a body of its own colour. The axes are scaled to a cube."),
    ]  # fmt: skip
    caption = (
        f"{counted(solid.pieces, 'flat piece')}, drawn as {counted(solid.triangles, 'triangle')}. "
        "Drag to turn it, and scroll or pinch to zoom."
    )
    return _figure("solid", solid.drawing, side, caption, solid.remarks)


def lift_figure(drawing: dict[str, Any], *side: Content) -> Element:
    """Points in three dimensions, and a slider that moves them to their projections on a cone."""
    slider = tag("input", type="range", name="fold", min=0, max=100, value=0)
    controls = [tag("label.slider", tag("output", "Apply the ReLU layer"), slider), tag("div.key")]
    return _figure("lift", drawing, [*controls, *side], "Drag to turn it.", [])


def tabs(titles: Sequence[str], panels: Sequence[Element]) -> Element:
    """One panel at a time, under a row of buttons."""
    buttons = (tag("button", title, type="button", role="tab") for title in titles)
    bodies = (
        tag("div", panel, role="tabpanel", hidden=_when(index > 0))
        for index, panel in enumerate(panels)
    )
    return tag("div.tabs", tag("div", *buttons, role="tablist"), *bodies)


def remarks(sentences: Iterable[str]) -> list[Element]:
    return [tag("p.remark", sentence) for sentence in sentences]


def _figure(
    kind: str, drawing: dict[str, Any], side: Sequence[Content], caption: str, left_out: list[str]
) -> Element:
    zooms = (("in", "+", "Zoom in"), ("out", "−", "Zoom out"), ("reset", "↺", "Reset the view"))
    buttons = (
        tag("button", sign, type="button", name=name, title=title, aria_label=title)
        for name, sign, title in zooms
    )
    canvas = tag("canvas", tabindex=0, role="img", aria_label=caption)
    picture = tag(
        "div.picture",
        tag("div.stage", canvas, tag("div.zoom", *buttons)),
        tag("p.caption", caption),
        *remarks(left_out),
    )
    controls = tag("form.side", *side, autocomplete="off")
    return tag(f"figure.{kind}", as_script(drawing), picture, controls)


def _switch(name: str) -> Element:
    return tag("label", tag("input", type="checkbox", name=name, checked=""), name)


def _data_switch(drawing: dict[str, Any]) -> Element | None:
    return _switch("data") if len(drawing.get("points", ())) else None


def _when(is_so: bool) -> str | None:
    """The value of an attribute that is either there or not."""
    return "" if is_so else None
