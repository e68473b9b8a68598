"""export_check.py FOLDER: runs the models that lodc wrote in whichever Paddle is installed, and fails if any differs.

Each folder in FOLDER has `model/` or `model.pdmodel`, `feed.npz`, `out.npz` with lodc's results, and `names.txt`: a
line of feeds and a line of outputs, split by tabs. With a file `predictor`, Paddle's predictor runs it too.
Paddle 3 reads these files only with FLAGS_enable_pir_api=0.
"""

import sys
from pathlib import Path

import numpy as np
import paddle

from recording import RELEASE, base, run
from tensors import Ragged


def read_npz(path):
    arrays = dict(np.load(str(path))) if path.exists() else {}
    levels = {name: [arrays[key] for key in sorted(arrays) if key.startswith(name + ".lod")] for name in arrays}
    # lodc writes rank 0 as [1], since Paddle 1.8 has no other way.
    return {name: Ragged(np.atleast_1d(arrays[name]), levels[name]) for name in arrays if ".lod" not in name}


def files_of(folder):
    """The program's file, and that of the parameters if they are combined."""
    combined = [folder / "model.pdmodel", folder / "model.pdiparams"]
    return combined if combined[0].exists() else [folder / "model/__model__"]


def by_executor(folder, feeds):
    executor = base.Executor(base.CPUPlace())
    files = files_of(folder)
    if RELEASE == "1.8":
        names = [file.name for file in files]
        program, inputs, outputs = base.io.load_inference_model(str(files[0].parent), executor, *names)
    else:
        options = {} if len(files) == 2 else {"model_filename": "__model__"}
        program, inputs, outputs = paddle.static.load_inference_model(str(folder / "model"), executor, **options)
    return inputs, [output.name for output in outputs], run(program, {name: feeds[name] for name in inputs}, outputs)


def by_predictor(folder, feeds):
    """With its optimisations on, as they are by default."""
    files = files_of(folder)
    config = base.core.AnalysisConfig(*map(str, files if len(files) == 2 else [files[0].parent]))
    config.disable_gpu()
    config.disable_glog_info()
    config.switch_use_feed_fetch_ops(False)
    if RELEASE != "1.8" and b"lod_rank_table" in files[0].read_bytes():
        # Later predictors cannot load any DynamicRNN with this pass, and get it wrong with oneDNN.
        config.disable_mkldnn()
        config.delete_pass("repeated_fc_relu_fuse_pass")
    predictor = base.core.create_paddle_predictor(config)
    for name in predictor.get_input_names():
        tensor = predictor.get_input_tensor(name)
        tensor.copy_from_cpu(np.ascontiguousarray(feeds[name].values))
        tensor.set_lod(feeds[name].lod)
    predictor.zero_copy_run()
    results = [predictor.get_output_tensor(name) for name in predictor.get_output_names()]
    return (
        predictor.get_input_names(),
        predictor.get_output_names(),
        [Ragged(r.copy_to_cpu(), r.lod()) for r in results],
    )


def check(folder):
    names = [line.split("\t") if line else [] for line in (folder / "names.txt").read_text().split("\n")[:2]]
    feeds, wanted = read_npz(folder / "feed.npz"), read_npz(folder / "out.npz")
    for way in [by_executor, by_predictor] if (folder / "predictor").exists() else [by_executor]:
        inputs, outputs, results = way(folder, feeds)
        assert [inputs, outputs] == names, f"{way.__name__}: the names are {inputs} and {outputs}"
        for name, result in zip(outputs, results):
            found, want = [(each.values.dtype, each.values.shape, each.lod) for each in (result, wanted[name])]
            assert found == want, f"{way.__name__}, {name}: {found}, not {want}"
            np.testing.assert_allclose(
                result.values, wanted[name].values, 1e-4, 1e-4, err_msg=f"{way.__name__}, {name}"
            )


def passes(folder):
    try:
        with base.scope_guard(base.core.Scope()):
            check(folder)
    except Exception as error:
        print(f"{folder.name}: {' '.join(str(error).split('Error Message Summary')[-1].split())[:400]}", flush=True)
        return False
    return True


def main(root):
    if RELEASE != "1.8":
        paddle.enable_static()
    outcomes = [passes(folder) for folder in sorted(Path(root).iterdir())]
    print(f"Paddle {paddle.__version__}: {sum(outcomes)} of {len(outcomes)} models give lodc's results")
    sys.exit(not outcomes or not all(outcomes))


if __name__ == "__main__":
    main(*sys.argv[1:])
