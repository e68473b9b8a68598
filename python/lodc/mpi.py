"""Data-parallel training over MPI. Every rank must make the same calls; one that fails on any rank raises on all."""

import importlib
import os
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NoReturn

from . import _core
from ._errors import Error

try:
    _mpi = importlib.import_module("lodc._mpi")
except ImportError as error:
    raise ImportError(
        f"lodc.mpi needs lodc built from source with MPI present (libopenmpi-dev and openmpi-bin): {error}"
    ) from error

__all__ = ["Executor", "broadcast", "deal", "rank", "resume", "save_checkpoint", "size"]


def rank() -> int:
    """This process's number, from 0."""
    return _mpi.rank()


def size() -> int:
    """How many processes the job has: 1 without `mpirun`."""
    return _mpi.size()


def deal(lengths: Iterable[int], ranks: int | None = None) -> list[list[int]]:
    """For each rank, the positions of its examples, so that each has about as many tokens. It sends nothing."""
    return _mpi.deal(list(lengths), size() if ranks is None else ranks)


class Executor:
    """Runs a program on all the ranks as one process would on the whole batch.

    It compiles the program with its collectives, and gives every rank the parameters of rank 0. `shared_feeds` names
    feeds whose rows are not examples, and `example_wise` types of op that you know to keep examples apart.
    """

    def __init__(
        self,
        program: _core.Program,
        fetch: Sequence[_core.Var | str] = (),
        scope: _core.Scope | None = None,
        *,
        inference: bool = False,
        optimize: bool = True,
        check_finite: bool = False,
        threads: int = 0,
        bucket_bytes: int = 1 << 20,
        shared_feeds: Sequence[str] = (),
        example_wise: Sequence[str] = (),
        profile: bool = False,
    ) -> None:
        self.scope = _core.Scope() if scope is None else scope
        options = _core._compile_options(fetch, inference, optimize, check_finite)
        self._executor = _mpi.Executor(
            program, options, self.scope, threads, bucket_bytes, shared_feeds, example_wise, profile
        )
        self._busy = threading.Lock()
        self.plan: _core.Plan = self._executor.plan()

    def run(self, feeds: dict[Any, Any] | None = None, **named: Any) -> _core.Results:
        """Every rank is given the same batch, and works on its share. No fetch may have rows of the batch."""
        return self._step(self._executor.run, feeds, named)

    def run_shard(self, feeds: dict[Any, Any] | None = None, **named: Any) -> _core.Results:
        """Each rank is given its own part, which may be empty. A fetch with rows has this part's; a loss is global."""
        return self._step(self._executor.run_shard, feeds, named)

    def fail_step(self, reason: str) -> NoReturn:
        """In place of a run, on a rank that could not get its feeds: the step raises `reason` on every rank."""
        with self._busy:
            self._executor.fail_step(reason.encode(errors="replace").decode())
        raise AssertionError

    @property
    def bytes_sent(self) -> int:
        """What this rank has put into collectives in all its steps."""
        with self._busy:
            return self._executor.bytes_sent()

    def profile(self) -> str:
        """With `profile=True`, a table of this rank's calls so far, slowest first."""
        with self._busy:
            return self._executor.profile()

    def _step(
        self, run: Callable[[Any], _core.Results], feeds: dict[Any, Any] | None, named: dict[str, Any]
    ) -> _core.Results:
        try:
            read = _core._read_feeds(self.plan, feeds, named)
        except Exception as error:  # the others must hear of it, whatever it is
            self.fail_step(str(error) if isinstance(error, Error) else f"{type(error).__name__}: {error}")
        with self._busy:
            return run(read)


def broadcast(scope: _core.Scope) -> None:
    """Gives every rank the values that rank 0 has. An Executor does this for its own as it is made."""
    _mpi.broadcast(scope)


def save_checkpoint(
    path: str | os.PathLike[str], program: _core.Program, scope: _core.Scope, files: Mapping[str, bytes] | None = None
) -> None:
    """Rank 0 writes an ordinary checkpoint, atomically. It is on the disk by the time any rank returns."""
    _mpi.save_checkpoint(path, program, scope, dict(files or {}))


def resume(path: str | os.PathLike[str], program: _core.Program, scope: _core.Scope) -> dict[str, bytes] | None:
    """Loads rank 0's checkpoint on every rank, and returns its files; or None if there is none at `path`."""
    return _mpi.resume(path, program, scope)
