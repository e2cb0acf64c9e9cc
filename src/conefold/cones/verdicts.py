"""A trace's answer to "which layer made my classes inseparable?", in plain words."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from conefold.cones.mixing import Separation

if TYPE_CHECKING:
    from conefold.cones.traces import LayerTrace, Trace

# Classes rarely merge exactly. A layer is named for coming near to it if it confuses this share
# of the rows anew and doubles their number, or if it shrinks the relative gap by this factor.
NOTABLE_SHARE = 0.05
NOTABLE_SHRINKING = 1000.0


def verdict(trace: Trace) -> str:
    if trace.inputs is None:
        return _without_classes(trace)

    def example(state: Separation) -> str:
        assert trace.labels is not None
        labels = trace.labels[list(state.pair)].tolist()
        named = (f"row {row} ({label!r})" for row, label in zip(state.pair, labels, strict=True))
        return " and ".join(named)

    sentences, culprit = [], trace.culprit
    if trace.inputs.merged:
        sentences.append(
            f"The data itself is inseparable: {len(trace.inputs.merged_rows):,} rows have the same "
            f"inputs as a row of another class, such as {example(trace.inputs)}."
        )
    if culprit is None:
        further = "further " if trace.inputs.merged else ""
        sentences.append(f"No layer merges {further}rows of different classes.")
    else:
        sentences.append(_blame(culprit, example))
    last = trace.layers[-1].after
    if last is not None and last.lost:
        later = [layer.name for layer in trace.layers if layer.merges_classes][1:]
        sentences += [f"More merge in: {', '.join(later)}."] if later else []
        sentences.append(
            f"So at least {last.lost:,} of the {trace.n_rows:,} rows must be misclassified."
        )
    return " ".join([*sentences, *_near_misses(trace, example)])


def _blame(layer: LayerTrace, example: Callable[[Separation], str]) -> str:
    before, after = layer.before, layer.after
    assert before is not None
    assert after is not None
    count = len(after.merged_rows)
    if before.merged:
        new = count - len(before.merged_rows)
        what = f"{new:,} more" if new else "these with each other"
        return f"{_title(layer)} is the first to merge {what}."
    is_apex = len(layer.faces) == layer.width + 1 and layer.faces[0] == count
    how = "collapses" if is_apex and len(after.merged) == 1 else "merges"
    where = " to its apex" if how == "collapses" else ""
    return (
        f"{_title(layer)} makes the classes inseparable: it {how} {count:,} rows of different "
        f"classes{where}, such as {example(after)}."
    )


def _near_misses(trace: Trace, example: Callable[[Separation], str]) -> list[str]:
    steps = [
        (layer, layer.before, layer.after)
        for layer in trace.layers
        if layer.before is not None and layer.after is not None
    ]
    sentences = []
    for layer, _, after in steps:
        if after.within_precision and not after.merged:
            sentences.append(
                f"{_title(layer)} brings {example(after)} within the rounding of "
                f"{trace.network.dtype}, the model's own precision, so in use they may merge."
            )
            break

    def newly_confused(before: Separation, after: Separation) -> int:
        newly_merged = len(after.merged_rows) - len(before.merged_rows)
        return len(after.confused) - len(before.confused) - newly_merged

    layer, before, after = max(steps, key=lambda step: newly_confused(*step[1:]))
    if newly_confused(before, after) >= max(NOTABLE_SHARE * trace.n_rows, len(before.confused), 2):
        sentences.append(
            f"{_title(layer)} tangles the classes: {len(after.confused):,} of the {trace.n_rows:,} "
            f"rows have their nearest neighbour in another class after it, and "
            f"{len(before.confused):,} before it."
        )
    apart = [step for step in steps if step[1].gap and step[2].gap]
    if apart and not sentences:
        layer, before, after = min(apart, key=lambda step: step[2].gap / step[1].gap)
        if before.gap >= NOTABLE_SHRINKING * after.gap:
            sentences.append(
                f"{_title(layer)} comes close: it brings {example(after)} within {after.gap:.1e} "
                f"of the data's spread, where the classes were {before.gap:.1e} apart."
            )
    return sentences


def _without_classes(trace: Trace) -> str:
    cause = "No labels were given" if trace.labels is None else "All rows have the same label"
    count = trace.layers[-1].n_distinct
    become = "stay distinct" if count == trace.n_rows else f"end as {count:,} distinct"
    points = "" if count == trace.n_rows else " point" if count == 1 else " points"
    rows = f" The {trace.n_rows:,} rows {become}{points}." if trace.n_rows > 1 else ""
    return f"{cause}, so there are no classes to mix.{rows}"


def _title(layer: LayerTrace) -> str:
    titles = {"output": "The output layer", "clip": "Clipping the inputs"}
    return titles.get(layer.name, layer.name.capitalize())
