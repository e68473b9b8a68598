"""`lodc.quantize`. tests/passes/quantize_test.cc has the pass itself."""

import lodc
import numpy as np
import pytest
from lodc import layers
from numpy.testing import assert_allclose, assert_array_equal


def test_it_takes_any_batches_and_its_report_is_true(tmp_path):
    program, scope = lodc.Program(), lodc.Scope()
    scores = layers.fc(program.data("x", lodc.f32, [32]), 16, name="layer")
    scope.initialize(program)
    rows = np.random.default_rng(0).normal(size=(3, 10, 32)).astype(np.float32)

    def refilled():
        room = np.empty_like(rows[0])
        for room[:] in rows:
            yield {"x": room}

    small = lodc.quantize(program, scope, refilled(), [scores])
    lodc.save_inference_model(tmp_path / "small.lodm", small.program, small.scope)
    model = lodc.load_model(tmp_path / "small.lodm")
    assert model.scope["layer.w.int8"].dtype == np.int8
    assert model.program["layer.w.int8"].dtype == lodc.i8
    assert_array_equal(model.scope["layer.w.int8"], small.scope["layer.w.int8"])

    wanted = rows.reshape(30, 32) @ scope["layer.w"]
    found = lodc.Executor(lodc.compile(model.program), model.scope).run(x=rows.reshape(30, 32))[0]
    (output,) = small.report.outputs
    cosines = (found * wanted).sum(1) / np.linalg.norm(found, axis=1) / np.linalg.norm(wanted, axis=1)
    assert_allclose(output.error, np.linalg.norm(found - wanted) / np.linalg.norm(wanted), rtol=1e-3)
    assert_allclose(output.largest_difference, np.abs(found - wanted).max(), rtol=1e-3)
    assert_allclose(output.cosine, cosines.mean(), rtol=1e-6)
    assert output.agreement == np.mean(found.argmax(1) == wanted.argmax(1))
    assert output.error < 0.01

    assert str(lodc.quantize(program, scope, {"x": rows.reshape(30, 32)}).report) == str(small.report)
    with pytest.raises(TypeError, match="a dict of feeds"):
        lodc.quantize(program, scope, rows)
    with pytest.raises(lodc.Error, match="nothing to quantise"):
        lodc.quantize(program, scope, {"x": rows[0]}, keep=["layer.w"])
