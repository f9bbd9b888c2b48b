"""PyTorch is too large for the tests' requirements, so these run only where it is installed."""

import numpy as np
import pytest

import hone as package

torch = pytest.importorskip("torch")
pytest.importorskip("onnxscript")


class Gated(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.Sequential(torch.nn.Linear(24, 16), torch.nn.Dropout(0.5))

    def forward(self, x, gate):
        return self.layers(x) * gate.sigmoid()


@pytest.mark.parametrize("by_name", [False, True])
def test_a_module_is_tuned_for_inference_and_called_with_tensors(hone, monkeypatch, by_name):
    monkeypatch.setenv("HONE", str(hone.path))
    torch.manual_seed(0)
    module = Gated()
    x, gate = torch.randn(24, 5, requires_grad=True).T, torch.randn(5, 16)
    examples = {"gate": gate, "x": x} if by_name else (x, gate)
    model = package.tune(module, examples, trials=2, cache=hone.cache)
    assert module.training
    expected = module.eval()(x, gate).detach()
    np.testing.assert_allclose(model(x, gate), expected, atol=1e-5)
    np.testing.assert_allclose(model(gate=gate, x=x), expected, atol=1e-5)


def test_a_module_takes_a_range_for_the_sizes_that_it_is_exported_with(hone, monkeypatch):
    monkeypatch.setenv("HONE", str(hone.path))
    torch.manual_seed(0)
    module = Gated().eval()
    x, gate = torch.randn(7, 24), torch.randn(7, 16)
    options = {"dynamic_shapes": {"x": {0: "rows"}, "gate": {0: "rows"}}, "dims": {"rows": (1, 9)}}
    model = package.compile(module, (x[:3], gate[:3]), cache=hone.cache, **options)
    np.testing.assert_allclose(model(x, gate), module(x, gate).detach(), atol=1e-5)
