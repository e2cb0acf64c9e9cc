"""What a network's weights alone say about each of its layers."""

from typing import NamedTuple

from conefold.cones.algebra import MAX_ENTRIES, checked_dense, spectrum
from conefold.cones.folding import compose, spans
from conefold.network import Layer, Network

MAX_RANK_WORK = 2**34  # a matrix's entries times its shorter side: about 2,500 × 2,500


class LayerSurvey(NamedTuple):
    """One ReLU layer, or the output, with the affine layers before it folded in."""

    layer: str
    inputs: int
    width: int
    rank: int | None  # None, like the condition, if the weight is too large
    condition: float | None
    cone: str | None


def survey(network: Network) -> list[LayerSurvey]:
    return [_survey(compose(network.layers[span]), span.stop - 1) for span in spans(network)]


def _survey(layer: Layer, index: int) -> LayerSurvey:
    width, inputs, is_relu = layer.n_outputs, layer.n_inputs, layer.can_cut.any()
    name = f"layer {index}" if is_relu else "output"
    if width * inputs > min(MAX_ENTRIES, MAX_RANK_WORK / min(width, inputs)):
        return LayerSurvey(name, inputs, width, None, None, None)
    rank, condition, _ = spectrum(checked_dense(layer.weight))
    traits = [
        f"lifted to {inputs + width - rank:,} coordinates" if rank < width else "has a dual basis",
        *[f"kernel of dimension {inputs - rank:,}"] * (rank < inputs),
        *[f"{sum(~layer.can_cut):,} units pass through"] * (not layer.can_cut.all()),
    ]
    return LayerSurvey(name, inputs, width, rank, condition, ", ".join(traits) if is_relu else None)
