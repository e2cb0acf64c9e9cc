"""Weights without an architecture: .pt and .safetensors files, and other frameworks' arrays."""

import sys

import numpy as np
import pytest
from onnx_models import chain, step, written
from safetensors.numpy import save_file

import conefold as cf

_rng = np.random.default_rng(0)


def layers(**shapes):
    arrays = {}
    for name, shape in shapes.items():
        arrays[f"{name}.weight"] = _rng.normal(size=shape).astype(np.float32)
        arrays[f"{name}.bias"] = _rng.normal(size=shape[0]).astype(np.float32)
    return arrays


@pytest.mark.parametrize(
    "arrays",
    [
        layers(**{f"net.{2 * index}": (3, 3) for index in range(7)}),
        layers(stem=(4, 2), hidden1=(4, 4), hidden2=(4, 4), head=(1, 4)),
    ],
)
def test_safetensors_are_ordered_by_number_and_shape(arrays, tmp_path):
    save_file(arrays, tmp_path / "model.safetensors")
    order = ", ".join(name.removesuffix(".bias") for name in list(arrays)[1::2])
    with pytest.warns(UserWarning, match=f"{order} in this order, with ReLU"):
        net = cf.load(tmp_path / "model.safetensors")
    for layer, weight in zip(net.layers, list(arrays.values())[::2], strict=True):
        np.testing.assert_array_equal(layer.weight, weight)


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        (layers(encoder=(2, 4), decoder=(4, 2)), "several orders"),
        (layers(fc1=(2, 4), fc2=(1, 3)), "do not form one chain"),
        (layers(conv=(2, 1, 3)), "conv.weight"),
        (layers(fc=(2, 2), norm=(2,)), "norm.bias, norm.weight"),
        (layers(fc=(2, 2)) | {"steps": np.array(7)}, "steps"),
        (layers(fc=(2, 2)) | {"fc.bias": np.array([1, 2], np.int8)}, "fc.bias"),
        ({}, "no tensors"),
    ],
)
def test_what_is_no_plain_mlp(arrays, cause, tmp_path):
    save_file(arrays, tmp_path / "model.safetensors")
    with pytest.raises(cf.InputError, match=f"{cause}.*pass the module"):
        cf.load(tmp_path / "model.safetensors")


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def save(torch, state, path):
    from safetensors.torch import save_file

    if path.suffix == ".safetensors":
        save_file(state, path)
    elif path.suffix == ".pth":
        torch.save({"epoch": 3, "state_dict": state}, path, _use_new_zipfile_serialization=False)
    else:
        torch.save(state, path)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("ending", [".pt", ".pth", ".safetensors"])
def test_a_saved_state_dict_whole_and_cut(ending, dtype, torch, tmp_path):
    nn, path = torch.nn, tmp_path / f"model{ending}"
    module = nn.Sequential(nn.Linear(3, 5), nn.ReLU(), nn.Linear(5, 2, bias=False))
    save(torch, module.to(getattr(torch, dtype)).state_dict(), path)
    with pytest.warns(UserWarning, match="0, 2 in this order"):
        net = cf.load(path)
    X = torch.randn(9, 3, dtype=torch.float64)
    np.testing.assert_allclose(net(X), module.double()(X).detach(), atol=1e-12)
    data = path.read_bytes()
    for length in range(1, len(data), 37):
        path.write_bytes(data[:length])
        with pytest.raises(cf.InputError, match="truncated"):
            cf.load(path)


def test_the_modules_own_order_settles_a_doubt():
    with pytest.warns(UserWarning, match="encoder, decoder in this order"):
        assert cf.load(layers(encoder=(2, 4), decoder=(4, 2))).n_inputs == 4


class Touching:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_code_in_a_file_is_never_run(torch, tmp_path):
    path, module = tmp_path / "model.pt", torch.nn.Linear(2, 2)
    for write in (
        lambda: torch.save({"weight": Touching(tmp_path / "touched")}, path),
        lambda: torch.save(module, path),
        lambda: torch.jit.script(module).save(str(path)),
    ):
        write()
        with pytest.raises(cf.InputError, match=r"could run code; save model\.state_dict"):
            cf.load(path)
    assert list(tmp_path.iterdir()) == [path]


def test_a_tiny_file_that_stands_for_a_huge_tensor(torch, tmp_path):
    torch.save({"weight": torch.zeros(1, 1).expand(10**6, 10**6)}, tmp_path / "model.pt")
    with pytest.raises(cf.InputError, match="limit"):
        cf.load(tmp_path / "model.pt")


def test_without_torch_the_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    (tmp_path / "model.pt").write_bytes(b"\x80\x02")
    net = cf.Network([cf.Layer([[1.0]])])
    for call in (lambda: cf.load(tmp_path / "model.pt"), net.to_torch):
        with pytest.raises(cf.InputError, match=r'pip install "\.\[torch\]"'):
            call()


def test_the_recipe_for_keras_and_flax_arrays():
    # Both keep a kernel as (inputs, outputs), and Keras lists kernel, bias, kernel, bias, …
    arrays = [_rng.normal(size=shape) for shape in [(3, 3), 3, (3, 2), 2]]
    X = _rng.normal(size=(9, 3))
    expected = np.maximum(X @ arrays[0] + arrays[1], 0) @ arrays[2] + arrays[3]
    net = cf.Network.from_arrays([kernel.T for kernel in arrays[0::2]], arrays[1::2])
    np.testing.assert_allclose(net(X), expected)


def test_a_keras_convolution_keeps_its_channels_last(tmp_path):
    kernel, dense = _rng.normal(size=(2, 2, 3, 4)), _rng.normal(size=(16, 2))
    model = chain(  # as tf2onnx writes Conv2D, ReLU, Flatten and Dense
        ["unk__0", 3, 3, 3],
        step("Transpose", perm=[0, 3, 1, 2]),
        step("Conv", ..., kernel.transpose(3, 2, 0, 1)),
        step("Relu"),
        step("Transpose", perm=[0, 2, 3, 1]),
        step("Reshape", ..., [-1, 16]),
        step("MatMul", ..., dense),
    )
    image = _rng.normal(size=(3, 3, 3))
    patches = np.lib.stride_tricks.sliding_window_view(image, (2, 2), axis=(0, 1))
    expected = np.maximum(np.einsum("hwcij,ijcf->hwf", patches, kernel), 0).ravel() @ dense
    net = cf.load(written(model, tmp_path))
    np.testing.assert_allclose(net(image), expected, atol=1e-5)
    assert len(net.layers) == 2
