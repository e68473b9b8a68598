"""trainer.py NAME [MISHAP]: trains for 12 steps with a checkpoint after each fifth, and saves each rank's weights.

The mishap befalls rank 1 at step 7. `alone` trains without MPI.
"""

import os
import signal
import sys

import lodc
import numpy as np
from lodc import layers, mpi, ops

name, mishap = [*sys.argv[1:], ""][:2]
program = lodc.Program()
words = program.data("words", lodc.i64, lod_level=1)
text = ops.sequence_pool(layers.gru(layers.embedding(words, 30, 4, dtype=lodc.f64), 4), pooltype="SUM")
loss = ops.mean(ops.square(layers.fc(text, 1) - program.data("target", lodc.f64, [1])))
lodc.Adam(0.05, clip_norm=1).minimize(loss)


def batch(step):
    random = np.random.default_rng(step)
    return [random.integers(30, size=length).tolist() for length in random.integers(9, size=7)], random.random(7)


scope = lodc.Scope()
if mishap == "alone":
    single = lodc.Executor(lodc.compile(program, [loss]), scope)
    for step in range(12):
        single.run(dict(zip(["words", "target"], batch(step))))
    np.savez(name, **{key: scope[key] for key in scope})
    sys.exit()

files = mpi.resume(f"{name}.lodm", program, scope)
first = int(files["step"]) if files else 0
if mpi.rank() == 0:
    print(f"from step {first}", flush=True)
together = mpi.Executor(program, [loss], scope)
for step in range(first, 12):
    sentences, targets = batch(step)
    own = mpi.deal(map(len, sentences))[mpi.rank()]
    shard = {"words": [sentences[k] for k in own], "target": targets[own]}
    if step == 7 and mpi.rank() == 1:
        if mishap in ("SIGKILL", "SIGSTOP"):
            os.kill(os.getpid(), signal.Signals[mishap])
        elif mishap == "leaves":
            break
        elif mishap:
            shard["words"] = {"id": [[30]] * len(own), "text": ["a sentence"]}[mishap]
    if step % 2:
        together.run_shard(shard)
    else:
        together.run(words=sentences, target=targets)
    if step % 5 == 4:
        mpi.save_checkpoint(f"{name}.lodm", program, scope, {"step": b"%d" % (step + 1)})
np.savez(f"{name}{mpi.rank()}", **{key: scope[key] for key in scope})
