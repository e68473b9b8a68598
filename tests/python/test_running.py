"""Training, threads, signals and files."""

import os
import re
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import lodc
import numpy as np
import pytest
from lodc import layers, ops
from numpy.testing import assert_allclose, assert_array_equal

SOURCE = Path(__file__).resolve().parents[2]
SHARED = os.environ.get("LODC_SHARED")
needs_shared = pytest.mark.skipif(not SHARED, reason="LODC_SHARED is not set")


def descent(optimizer):
    """Minimises w * x from w = 1, so that the gradient is x."""
    program = lodc.Program()
    w = program.parameter("w", [1], initializer=lodc.Initializer.constant(1))
    optimizer(program).minimize(w * program.feed("x", lodc.f32, [1]))
    return lodc.Executor(lodc.compile(program, [w]))


@pytest.mark.parametrize(
    ("optimizer", "wanted"),
    [
        (lambda _: lodc.Sgd(0.1, clip_norm=1), 0.8),
        (lambda _: lodc.Sgd(0.1, weight_decay=1), 0.7 - 0.27),
        (lambda _: lodc.Momentum(0.1, momentum=0.5), 1 - 0.2 - 0.3),
        (lambda _: lodc.Adagrad(0.1, epsilon=0, initial_accumulator=12), 1 - 0.2 / 4 - 0.2 / 20**0.5),
        (lambda _: lodc.RmsProp(0.1, decay=0.75), 1 - 0.2 - 0.2 / 1.75**0.5),
        (lambda _: lodc.Adam(0.1, epsilon=2), 0.9),
        (lambda _: lodc.AdamW(0.1, weight_decay=1), 0.8 * 0.9 - 0.1),
        (lambda p: lodc.Sgd(lodc.schedules.piecewise_decay(lodc.schedules.step_count(p), [1], [0.1, 1])), -1.2),
    ],
)
def test_optimisers_take_their_options(optimizer, wanted):
    step = descent(optimizer)
    step.run(x=2)
    step.run(x=2)
    assert_allclose(step.scope["w"], [wanted], rtol=1e-5)


def test_a_bad_step_changes_nothing():
    step = descent(lambda _: lodc.Adam())
    with pytest.raises(lodc.NonFiniteGradient) as caught:
        step.run(x=float("nan"))
    assert caught.value.parameter == "w"
    with pytest.raises(lodc.Error, match="has no feed y"):
        step.run(x=1, y=1)
    assert step.scope["w"] == 1


def test_the_scope_copies():
    step = descent(lambda _: lodc.Sgd(1))
    scope, given = step.scope, np.array([5.0])
    scope["w"] = given
    before = scope["w"]
    step.run(x=1)
    assert (given, before, dict(scope)["w"]) == (5, 5, 4)
    with pytest.raises(lodc.Error, match="w"):
        scope["w"] = [1, 2]
    with pytest.raises(KeyError):
        scope["v"]


def counter():
    """Counts a parameter up to a feed, which never ends if that is infinite."""
    program = lodc.Program()
    limit = program.feed("limit", lodc.f32, [1])
    total = program.parameter("total", [1], initializer=lodc.Initializer.constant(0))
    (reached,) = layers.while_loop(lambda value: value < limit, lambda value: value + 1, total)
    ops.assign(reached).named("total")
    return lodc.Executor(lodc.compile(program, [reached]))


def test_ctrl_c_stops_a_run_which_holds_no_gil():
    executor = counter()
    seen = []

    def handler(*_):
        seen.append(executor.scope["total"])  # so the run has let go of the Scope
        if len(seen) == 2:
            raise KeyboardInterrupt
        threading.Timer(0.05, signal.raise_signal, [signal.SIGINT]).start()

    usual = signal.signal(signal.SIGINT, handler)
    try:
        threading.Timer(0.05, signal.raise_signal, [signal.SIGINT]).start()
        with pytest.raises(KeyboardInterrupt):
            executor.run(limit=np.inf)
    finally:
        signal.signal(signal.SIGINT, usual)
    assert seen == [0, 0]
    assert executor.run(limit=3)[0] == 3


def test_threads_may_share_an_executor_and_a_scope():
    step = descent(lambda _: lodc.Sgd(1))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: (step.run(x=1), step.scope["w"]), range(400)))
    assert step.scope["w"] == -399


def test_saving_and_loading(tmp_path):
    program = lodc.Program(seed=3)
    words = program.data("words", lodc.i64, lod_level=1)
    scores = layers.fc(layers.dropout(ops.sequence_pool(layers.embedding(words, 5, 4)), 0.5), 2).named("scores")
    loss = ops.mean(scores * scores)
    lodc.Adam(0.1).minimize(loss)
    feeds = {"words": [[1, 2], [3]]}
    step = lodc.Executor(lodc.compile(program, [loss]))
    step.run(feeds)
    lodc.save_checkpoint(tmp_path / "step.lodm", program, step.scope, {"vocabulary": b"\xff\0"})
    lodc.save_inference_model(tmp_path / "model.lodm", program, step.scope, [scores])
    lodc.save_paddle_model(tmp_path / "model.pdmodel", program, step.scope, [scores])
    wanted = lodc.Executor(lodc.compile(program, [scores], inference=True), step.scope).run(feeds)[scores]

    for name in ("model.lodm", "model.pdmodel"):
        model = lodc.load_model(tmp_path / name)
        assert_allclose(lodc.Executor(lodc.compile(model.program), model.scope).run(feeds)[0], wanted, rtol=1e-6)
    model = lodc.load_model(str(tmp_path / "step.lodm"))
    assert model.files == {"vocabulary": b"\xff\0"}
    resumed = lodc.Executor(lodc.compile(model.program, [loss.name]), model.scope)
    assert_array_equal(resumed.run(feeds)[0], step.run(feeds)[0])

    layers.fc(scores, 1, name="head")
    scope = lodc.Scope()
    with pytest.raises(lodc.Error, match="head.w"):
        lodc.load_parameters(tmp_path / "model.lodm", program, scope)
    assert len(scope) == 0
    assert lodc.load_parameters(tmp_path / "model.lodm", program, scope, strict=False).missing == ["head.w", "head.b"]


def test_a_loaded_model_can_be_fine_tuned(tmp_path):
    program = lodc.Program()
    layers.batch_norm(program.data("x", lodc.f32, [1]), name="norm", momentum=0.5).named("y")
    scope = lodc.Scope()
    scope.initialize(program)
    lodc.save_inference_model(tmp_path / "model.lodm", program, scope, ["y"])
    model = lodc.load_model(tmp_path / "model.lodm")
    model.program.switch_to_training()
    loss = ops.mean(model.program["y"])
    lodc.Sgd(1).minimize(loss)
    lodc.Executor(lodc.compile(model.program, [loss]), model.scope).run(x=[[1], [3]])
    assert (model.scope["norm.mean"], model.scope["norm.b"]) == (1, -1)


def python(*arguments, **options):
    return subprocess.run([sys.executable, "-B", *arguments], capture_output=True, text=True, **options)


@pytest.mark.skipif("LODC_TEST_PLUGIN" not in os.environ, reason="LODC_TEST_PLUGIN is not set")
def test_a_plugin_brings_its_op_and_its_pass():
    code = (
        "import lodc, os; lodc.load_plugin(os.environ['LODC_TEST_PLUGIN']); x = lodc.Program().data('x', lodc.f32);"
        "print(lodc.Executor(lodc.compile(lodc.ops.relu(lodc.ops.cube(x)).program)).run(x=[-2])[0])"
    )
    assert python("-c", code).stdout == "[-8.]\n"  # its pass drops the relu


def test_the_command():
    assert "### relu" in python("-m", "lodc", "ops", "relu").stdout
    assert python("-m", "lodc", "shapes", "nothing").returncode == 1


@pytest.mark.parametrize("page", ["README.md", "docs/python.md", "docs/quantization.md"])
def test_the_docs(page, tmp_path):
    blocks = re.findall(r"^```python( needs=\w+)?\n(.*?)^```", (SOURCE / page).read_text(), re.MULTILINE | re.DOTALL)
    code = "".join(text for needs, text in blocks if not needs or python("-c", f"import {needs[7:]}").returncode == 0)
    result = python("-c", code, cwd=tmp_path)
    assert code and result.returncode == 0, result.stderr
    assert re.search(".*".join(map(re.escape, re.findall("# Prints: (.*)", code))), result.stdout, re.DOTALL)


@needs_shared
def test_a_paddle_model_gives_its_known_answer():
    model = lodc.load_model(Path(SHARED, "models/lac_seg"))
    sentence = [4851, 2493, 3270, 576, 2193, 7932, 5168, 2897, 997, 1316]
    (tags,) = lodc.Executor(lodc.compile(model.program), model.scope).run(words=[sentence])
    assert tags.values.ravel().tolist() == [0, 2, 3, 0, 2, 0, 1, 2, 0, 2]


@needs_shared
def test_the_tagger_learns_and_loses_little_in_int8():
    result = python(SOURCE / "examples/python/tagger.py", Path(SHARED, "data/ewt"), "--int8", check=True)
    assert "100%" in result.stderr
    exact, rounded = map(float, re.findall(r"test accuracy (.*)%", result.stdout))
    assert exact > 85
    assert rounded > exact - 0.5
    assert float(re.search(r"([0-9.]+) times smaller", result.stdout)[1]) >= 3.5
