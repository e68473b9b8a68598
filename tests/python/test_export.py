import lodc
import pytest
from lodc import layers, ops


def test_export_writes_a_training_step_and_a_predictor(tmp_path):
    program = lodc.Program()
    x = program.data("x", lodc.f32, [3], lod_level=1)
    y = layers.fc(x, 2).named("y")
    loss = ops.mean(y * y)
    lodc.Sgd(0.1).minimize(loss)

    report = lodc.export_model(tmp_path, program, lodc.Scope(), [loss], max={"x.rows": 5}, name="fit", predict=[y])
    assert report.trained_bytes == 4 * (3 * 2 + 2)
    assert report.max["x.0.count"] == 5
    header = (tmp_path / "fit.h").read_text()
    assert f"#define FIT_ARENA_BYTES {report.arena_bytes}\n" in header
    assert "fit_predict(" in header

    frozen = lodc.export_model(tmp_path, program, lodc.Scope(), [y], max={"x.rows": 5}, inference=True)
    assert (frozen.trained_bytes, frozen.constant_bytes) == (0, report.trained_bytes)
    with pytest.raises(lodc.Error, match=r"state a maximum for .*x\.rows"):
        lodc.export_model(tmp_path, program, lodc.Scope(), [y])
