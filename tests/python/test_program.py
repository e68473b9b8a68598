"""Building programs."""

import gc
import inspect
import pickle
import re
import subprocess
import sys
from pathlib import Path

import lodc
import numpy as np
import pytest
from lodc import layers, ops
from numpy.testing import assert_allclose

X = np.array([[1, -2, 3], [4, 5, -6]], np.float32)


def value_of(var, **feeds):
    return lodc.Executor(lodc.compile(var.program, [var])).run(feeds)[0]


def matrix():
    return lodc.Program().data("x", lodc.f32, [3])


@pytest.mark.parametrize(
    "formula",
    [
        lambda x: (2 - x) * x / 4 + 1 / x - (-x) ** 2,
        lambda x: np.float32(2) * x + 1,
        lambda x: x[:, :2] @ x[0:2],
        lambda x: x[-1],
        lambda x: x[..., ::-1],
        lambda x: x[1:, -2],
        lambda x: 1 < x,
        lambda x: x <= x * x,
    ],
)
def test_operators_follow_numpy(formula):
    assert_allclose(value_of(formula(matrix()), x=X), formula(X), rtol=1e-6)


def test_types_are_symbolic():
    program = lodc.Program()
    words = program.data("words", lodc.i64, lod_level=2)
    text = ops.sequence_pool(layers.embedding(words, 10, 4), pooltype="SUM")
    assert str(text.type) == "f32[words.1.count, 4] over words.0"
    assert text.shape == [words.lod[1].groups, 4]
    assert text.lod == words.lod[:1]
    assert ops.concat([text, text]).shape[0] == 2 * text.shape[0]
    assert [var.name for var in program.feeds + program.parameters] == ["words", "embedding_0.w"]
    assert str(pickle.loads(pickle.dumps(program))) == str(program)


def test_a_var_keeps_its_program():
    y = matrix() * 2
    gc.collect()
    assert_allclose(value_of(y, x=X), X * 2)
    with pytest.raises(lodc.Error, match="another Program"):
        y + matrix()


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda x: ops.matmul(x, x.program.parameter("w", [4, 2])), "matmul"),
        (lambda x: x + x[:, :2], "elementwise_add"),
        (lambda x: layers.gru(x, 4), "LoD"),
        (lambda x: ops.sequence_pool(x, pooltype="MEDIAN"), "MEDIAN"),
        (lambda x: ops.softmax(x, axis="last"), "axis must be int, not 'last'"),
        (lambda x: x.program.data("x", lodc.f32), "already a variable"),
        (lambda x: x[x], "integers and slices"),
    ],
)
def test_errors_point_at_the_users_line(mistake, message):
    with pytest.raises(lodc.Error, match=f"(?s)^{re.escape(__file__)}:{mistake.__code__.co_firstlineno}: .*{message}"):
        mistake(matrix())


def test_an_error_in_a_run_points_at_the_line_too():
    ids = lodc.Program().data("ids", lodc.i64)
    vectors, line = layers.embedding(ids, 5, 2), inspect.currentframe().f_lineno
    with pytest.raises(lodc.Error, match=f"test_program.py:{line}: .*7"):
        value_of(vectors, ids=[7])


def test_ops_come_from_the_registry():
    assert list(inspect.signature(ops.sequence_pool).parameters) == ["x", "pooltype", "pad_value"]
    assert "One row for each innermost sequence" in ops.sequence_pool.__doc__
    stubs = Path(lodc.__file__).with_name("ops.pyi").read_text()
    for name in dir(ops):
        assert getattr(ops, name).__name__ == name
        assert f"def {name}(" in stubs
    x = matrix()
    values, indices = best = ops.top_k(x, k=2)
    assert (best.name, best.indices) == (values.name, indices)
    assert value_of(indices, x=X).tolist() == [[2, 0], [1, 0]]
    assert value_of(ops.reduce_sum(ops.split(x, num=3, axis=1)[2], dim=0), x=X) == -3
    assert value_of(ops.fill_constant(x.program, shape=[x.shape[0]], value=2), x=X).tolist() == [2, 2]
    with pytest.raises(TypeError, match="take one of its fields: softmax, loss"):
        ops.mean(ops.softmax_with_cross_entropy(x, x.program.data("label", lodc.i64)))
    with pytest.raises(TypeError, match=r"relu\(x\).*alpha"):
        ops.relu(x, alpha=1)
    with pytest.raises(TypeError, match="no value until"):
        bool(x > 0)


def test_control_flow_takes_python_functions():
    program = lodc.Program()
    x = program.data("x", lodc.f32, [1], lod_level=1)
    (doubled,), (total,) = layers.scan(lambda row, sum: [sum + row, 2 * (sum + row)], x, layers.zero_state(x, [1]))
    assert value_of(doubled, x=[[1, 2, 3], [4]]).tolist() == [[[2], [6], [12]], [[8]]]
    (grown,) = layers.while_loop(lambda v: ops.mean(v) < 20, lambda v: v * 2, total)
    (chosen,) = layers.cond(ops.mean(x) > 0, lambda: total, lambda: -total)
    assert value_of(grown, x=[[1, 2, 3], [4]]).tolist() == [[24], [16]]
    assert value_of(chosen, x=[[-1, -2]]).tolist() == [[3]]
    with pytest.raises(ZeroDivisionError):
        layers.scan(lambda row, state: 1 / 0, x, layers.zero_state(x, [1]))
    assert value_of(x + 1, x=[[1]]).tolist() == [[[2]]]


def test_beam_search_follows_the_scores():
    program = lodc.Program()
    state = program.data("state", lodc.f32, [1])
    table = layers.constant(program, [[-9, -9, -1], [-9, -9, -9], [-9, -2, -9]], lodc.f32)
    ids, scores = layers.beam_decode(lambda _, last, s: [ops.take_rows(table, last), s], state, beam_size=1)
    assert value_of(ids, state=[[0]]).tolist() == [[[2, 1]]]
    assert value_of(scores, state=[[0]]).tolist() == [[-3]]


def test_every_layer_has_a_gradient():
    program = lodc.Program()
    x = layers.sequence_conv(program.data("x", lodc.f32, [3], lod_level=1), 4, 3, name="window", bias=False)
    x = layers.layer_norm(layers.multi_head_attention(layers.batch_norm(x), 2, causal=True))
    x = layers.bidirectional_gru(layers.bidirectional_lstm(layers.lstm(x, 2, peepholes=True)[0], 2), 2, name="top")
    image = layers.conv2d(program.data("image", lodc.f32, [1, 4, 4]), 2, [3, 3], paddings=[1, 1], name="conv")
    assert image.shape[1:] == [2, 4, 4]
    found = lodc.append_backward(ops.mean(x) + ops.mean(image))
    assert {"top.forward.w", "conv.b", "window.w"} <= {each.var.name for each in found}
    assert "window.b" not in program
    assert not any(each.missing for each in found)
    program.parameter("idle", [1])
    with pytest.warns(UserWarning, match="idle"):
        lodc.append_backward(ops.mean(x), ["idle"])


def test_pictures():
    y = layers.fc(matrix(), 2, name='"><script>')
    for page in (y.program._repr_svg_(), lodc.compile(y.program)._repr_svg_(), lodc.report(y.program, feeds={"x": X})):
        assert "<svg" in page
        assert '"><script>.w' not in page


def test_the_stubs_catch_mistakes(tmp_path):
    (tmp_path / "model.py").write_text(
        "import lodc\n"
        "x = lodc.Program().data('x', lodc.f32, [3], lod_level=1)\n"
        "y: lodc.Var = lodc.layers.fc(lodc.ops.top_k(x, k=2).indices + 1, x.type.dtype.value, bias=False)\n"
        "lodc.ops.sequence_pool(x, pooltype='MEDIAN')\n"
    )
    command = [sys.executable, "-m", "mypy", "--config-file=", "--cache-dir=/dev/null", "model.py"]
    printed = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    assert re.findall(r"^(\S+): error", printed, re.MULTILINE) == ["model.py:4"], printed
