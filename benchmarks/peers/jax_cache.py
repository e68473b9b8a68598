"""Keeps JAX's executables on disk. Its own persistent cache would still trace and lower each bucket on every run."""

import ast
import functools
import hashlib
import inspect
import os
import pickle
import tempfile
from collections.abc import Callable
from pathlib import Path

import jax
import jax_models
from jax.experimental.serialize_executable import deserialize_and_load, serialize

VERSION = jax.__version__ + os.environ.get("XLA_FLAGS", "") + ast.dump(ast.parse(inspect.getsource(jax_models)))
LOADED: dict[str, Callable] = {}


def executable(function: Callable, model: str, arguments: tuple, *donated: int) -> Callable:
    """`function` of jax_models, compiled for that model and arguments of these shapes."""
    signature = function.__name__, model, donated, jax.tree.map(lambda array: (array.shape, array.dtype), arguments)
    key = hashlib.sha256(f"{VERSION}{signature}".encode()).hexdigest()
    if key not in LOADED:
        if len(LOADED) == 48:  # each holds many memory maps, of which a process may have only so many
            del LOADED[next(iter(LOADED))]
        path = Path(os.environ["PEER_CACHE"], key)
        if not path.exists():
            compiled = jax.jit(functools.partial(function, model), donate_argnums=donated).lower(*arguments).compile()
            with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
                pickle.dump(serialize(compiled), file)
            os.replace(file.name, path)
            jax.clear_caches()
        LOADED[key] = deserialize_and_load(*pickle.loads(path.read_bytes()))
    return LOADED[key]
