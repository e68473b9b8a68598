"""An exported GRU tagger beside emx-onnx-cgen's C for the same weights, here and on an emulated Cortex-M4F."""

import argparse
import ctypes
import json
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path

import lodc
import numpy as np
import onnx
from lodc_side import BUILD, PROGRAMS
from onnx import helper, numpy_helper
from report import publish, table

TOKENS, VOCABULARY, TAGS = 64, 200, 17
BOARD = Path(__file__).resolve().parents[2] / "examples/cortex_m"

# Each side's `tag` is the same C function.
LODC_TAG = f"""
#include "model.h"
const int64_t* tag(const int64_t* words) {{
  static const int64_t offsets[] = {{0, {TOKENS}}};
  const model_inputs in = {{.words = {{words, {{{TOKENS}}}, {{{{offsets, 1}}}}}}}};
  model_outputs out;
  return model_run(&in, &out) == MODEL_OK ? out.tags.values : 0;
}}
"""
PEER_TAG = """
#include "peer.c"
const int64_t* tag(const int64_t* words) {
  static int64_t tags[64][1][1];
  peer((const void*)words, (void*)tags);
  return **tags;
}
"""
# With -icount shift=0 an instruction takes 1 ns, and SysTick counts down at 25 MHz.
COUNTING_MAIN = f"""
#include <stdint.h>
const int64_t* tag(const int64_t* words);
void print(const char* text);
int stack_depth(void);
static void print_number(int n) {{
  if (n >= 10) print_number(n / 10);
  print((const char[]){{'0' + n % 10, 0}});
}}
int main(void) {{
  static int64_t words[{TOKENS}];
  for (int k = 0; k < {TOKENS}; ++k) words[k] = k * 37 % {VOCABULARY};
  volatile uint32_t* systick = (uint32_t*)0xe000e010;
  systick[1] = 0xffffff, systick[2] = 0, systick[0] = 5;
  const int64_t* tags = tag(words);
  const int ticks = 0xffffff - systick[2];
  print("["), print_number(ticks * 40), print(","), print_number(stack_depth());
  for (int k = 0; k < {TOKENS}; ++k) print(","), print_number(tags[k]);
  print("]");
  return 0;
}}
"""
WORDS = np.arange(TOKENS) * 37 % VOCABULARY


def run(folder: Path, line: str) -> str:
    return subprocess.run(line, shell=True, cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout


def best_seconds(action: Callable[[], object], number: int, repeat: int = 9) -> float:
    return min(timeit.repeat(action, number=number, repeat=repeat)) / number


def write_models(folder: Path, width: int) -> int:
    """Writes tagger.lodm and peer.onnx, and returns the bytes of the weights."""
    random = np.random.default_rng(0)
    shapes = {"table": (VOCABULARY, width), "into": (width, 3 * width), "gates": (width, 2 * width)}
    shapes |= {"candidate": (width, width), "bias": (1, 3 * width), "head": (width, TAGS)}
    w = {name: random.normal(size=shape, scale=width**-0.5).astype(np.float32) for name, shape in shapes.items()}
    ours = {name: w[name] for name in ("table", "into", "bias", "head")}
    ours["recurrent"] = np.concatenate([w["gates"].ravel(), w["candidate"].ravel()]).reshape(width, -1)
    np.savez(folder / "weights.npz", allow_pickle=False, **ours)
    (folder / "tagger.lodc").write_text(
        "feed words: i64[words.rows] over words.0\n"
        + "".join(f"param {name}: f32{list(value.shape)}\n" for name, value in ours.items())
        + "x = lookup_table_v2(table, words) y = mul(x, into) h = gru(y, recurrent, bias, origin_mode=true)\n"
        + "scores = mul(h, head) tags = arg_max(scores) return tags"
    )
    run(folder, f"{PROGRAMS}/lodc convert tagger.lodc tagger.lodm --weights weights.npz")

    theirs = {"table": w["table"], "W": w["into"].T[None], "R": np.hstack([w["gates"], w["candidate"]]).T[None]}
    theirs |= {"B": np.hstack([w["bias"], 0 * w["bias"]]), "head": w["head"]}
    graph = helper.make_graph(
        [
            helper.make_node("Gather", ["table", "words"], ["x"]),
            helper.make_node("GRU", ["x", "W", "R", "B"], ["h"], hidden_size=width),
            helper.make_node("MatMul", ["h", "head"], ["scores"]),
            helper.make_node("ArgMax", ["scores"], ["tags"], axis=3, keepdims=0),
        ],
        "peer",
        [helper.make_tensor_value_info("words", onnx.TensorProto.INT64, [TOKENS, 1])],
        [helper.make_tensor_value_info("tags", onnx.TensorProto.INT64, [TOKENS, 1, 1])],
        [numpy_helper.from_array(np.ascontiguousarray(value), name) for name, value in theirs.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])
    onnx.save(onnx.shape_inference.infer_shapes(model), folder / "peer.onnx")
    return sum(value.nbytes for value in ours.values())


def objects(folder: Path, side: str, prefix: str, flags: str) -> str:
    run(folder, f"{prefix}gcc {flags} -c {side}_tag.c")
    if side == "peer":
        return "peer_tag.o"
    run(folder, f"{prefix}g++ {flags} -std=c++20 -fno-exceptions -fno-rtti -c model.cc")
    return "lodc_tag.o model.o"


def on_this_machine(folder: Path, side: str, level: str, wanted: list[int]) -> float:
    library = f"{side}{level}.so"
    run(
        folder,
        f"gcc -shared {objects(folder, side, '', level + ' -fPIC -fno-semantic-interposition')} -lm -o {library}",
    )
    tag = ctypes.CDLL(str(folder / library)).tag
    tag.restype = ctypes.POINTER(ctypes.c_int64)
    words = ctypes.c_void_p(WORDS.ctypes.data)
    assert tag(words)[:TOKENS] == wanted
    return 1e6 * best_seconds(lambda: tag(words), 20)


def on_cortex_m(folder: Path, side: str, level: str, wanted: list[int], weights: int) -> list[object]:
    stack = 64 << 10
    (folder / "main.c").write_text(COUNTING_MAIN)
    script = (BOARD / "board.ld").read_text().replace("LENGTH = 32K", "LENGTH = 1M").replace("+= 4K", f"+= {stack}")
    (folder / "board.ld").write_text(script)
    flags = f"{level} -mcpu=cortex-m4 -mfloat-abi=hard -ffunction-sections -fdata-sections"
    parts = f"{objects(folder, side, 'arm-none-eabi-', flags)} main.c {BOARD}/board.c"
    run(folder, f"arm-none-eabi-gcc {flags} {parts} -T board.ld -nostartfiles --specs=nano.specs -Wl,--gc-sections -lm")
    emulator = "qemu-system-arm -M mps2-an386 -nodefaults -display none -icount shift=0 -chardev stdio,id=host"
    printed = run(folder, f"{emulator} -semihosting-config enable=on,chardev=host -kernel a.out </dev/null 2>/dev/null")
    instructions, depth, *tags = json.loads(printed)
    assert tags == wanted
    text, data, bss = map(int, run(folder, "arm-none-eabi-size a.out").splitlines()[1].split()[:3])
    return [instructions // TOKENS, text - weights, data + bss - stack + depth]


def measure(folder: Path, width: int, rows: dict[str, list[list[object]]]) -> None:
    weights = write_models(folder, width)
    (folder / "lodc_tag.c").write_text(LODC_TAG)
    (folder / "peer_tag.c").write_text(PEER_TAG)
    model = lodc.load_model(folder / "tagger.lodm")
    bounds = {"words.rows": TOKENS, "words.0.count": 1}
    command = f"{PROGRAMS}/lodc export tagger.lodm -o . --max " + " ".join(f"{k}={n}" for k, n in bounds.items())
    peer = f"{sys.executable} -m emx_onnx_cgen compile peer.onnx peer.c --model-name peer"
    peer += " --large-weight-threshold 0 --large-temp-threshold 0 --fp32-accumulation-strategy simple"
    exports = [
        best_seconds(lambda: lodc.export_model(folder, model.program, model.scope, max=bounds), 1, 3),
        best_seconds(lambda: run(folder, command), 1, 3),
        best_seconds(lambda: run(folder, peer), 1, 2),
    ]
    rows["export"].append([width, *(f"{1e3 * seconds:.0f}" for seconds in exports)])

    executor = lodc.Executor(lodc.compile(model.program), model.scope, threads=1)
    feeds = {"words": lodc.Ragged(WORDS, [np.array([0, TOKENS])])}
    wanted = executor.run(feeds)["tags"].values.tolist()
    times = [on_this_machine(folder, side, level, wanted) for level in ("-O2", "-O3") for side in ("lodc", "peer")]
    times.append(1e6 * best_seconds(lambda: executor.run(feeds), 50))
    rows["host"].append([width, *(f"{time:.0f}" for time in times)])
    for level in ("-Os", "-O2") if width == 16 else ():
        for side, name in (("lodc", "lodc"), ("peer", "emx-onnx-cgen")):
            rows["device"].append([name, level, *on_cortex_m(folder, side, level, wanted, weights)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=BUILD / "results", help="the folder of the results")
    args = parser.parse_args()
    rows: dict[str, list[list[object]]] = {"device": [], "host": [], "export": []}
    for width in (16, 128):
        with tempfile.TemporaryDirectory() as folder:
            measure(Path(folder), width, rows)
    host = ["Width", "lodc -O2, µs", "Peer -O2, µs", "lodc -O3, µs", "Peer -O3, µs", "lodc's Executor, µs"]
    publish(
        args.output,
        "exported",
        rows,
        table(["Cortex-M4F", "Flag", "Instructions a token", "Code, bytes", "RAM, bytes"], rows["device"]),
        table(host, rows["host"]),
        table(["Width", "Export from Python, ms", "`lodc export`, ms", "Peer, ms"], rows["export"]),
    )


if __name__ == "__main__":
    main()
