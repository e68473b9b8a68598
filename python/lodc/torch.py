"""A lodc program as a differentiable PyTorch module."""

import threading
from collections.abc import Sequence
from typing import Any

import torch

from . import _core
from ._core import Dim, DType, Executor, Program, Scope, Var
from ._data import Ragged, from_jagged
from ._errors import Error

FLOATS = (DType.f32, DType.f64)


class Module(torch.nn.Module):
    """Runs `program` on the CPU. Its parameters are this module's, with `:` for each `.` in their names.

    Call it with the feeds, in the order of their declaration or by name. A ragged one is a jagged tensor or a Ragged,
    and ragged results are then of the same kind. Parameters start from `scope`, or else from their initialisers.
    """

    def __init__(
        self, program: Program, outputs: Var | str | Sequence[Var | str] = (), scope: Scope | None = None
    ) -> None:
        super().__init__()
        self.single = isinstance(outputs, Var | str)
        listed = [outputs] if isinstance(outputs, Var | str) else list(outputs or program.outputs)
        self.single = self.single or (not outputs and len(listed) == 1)
        self.runner = Runner(program.copy(), [each if isinstance(each, str) else each.name for each in listed])
        first = Scope() if scope is None else scope.copy()
        first.initialize(program)
        for var in program.parameters:
            name = base_name(var)
            if name not in first:
                raise Error(f"the parameter {name} has no initialiser, and the scope has no value for it")
            value = torch.from_numpy(first[name])
            if var.trainable:
                self.register_parameter(torch_name(var), torch.nn.Parameter(value))
            else:
                self.register_buffer(torch_name(var), value)

    def to_scope(self) -> Scope:
        """A copy of the parameters, to save or to run without PyTorch."""
        scope = Scope()
        for var in self.runner.program.parameters:
            scope[base_name(var)] = getattr(self, torch_name(var))
        return scope

    def forward(self, *ordered: Any, **named: Any) -> Any:
        runner = self.runner
        if len(ordered) > len(runner.feeds):
            raise TypeError(f"the program's feeds are {runner.feeds}, but {len(ordered)} are given")
        given = dict(zip(runner.feeds, ordered), **named)
        jagged = [value for value in given.values() if isinstance(value, torch.Tensor) and value.is_nested]
        feeds = {
            name: from_jagged(value) if any(value is each for each in jagged) else value
            for name, value in given.items()
        }
        call = Call(runner, self.training, feeds)
        values = [feed.values if isinstance(feed, Ragged) else feed for feed in feeds.values()]
        outputs = Function.apply(call, *values, *(getattr(self, name) for name in runner.torch_names))

        results = []
        for rows, offsets in zip(outputs, call.offsets):
            if len(offsets) == 1 and jagged:
                # PyTorch takes two jagged tensors to be alike only if they share the offsets' very tensor.
                own = torch.tensor(offsets[0])
                shared = (x.offsets() for x in jagged if x.lengths() is None and torch.equal(x.offsets().long(), own))
                results.append(torch.nested.nested_tensor_from_jagged(rows, next(shared, own)))
            else:
                results.append(Ragged(rows, offsets) if offsets else rows)
        return results[0] if self.single else tuple(results)


def base_name(var: Var) -> str:
    return var.name.removesuffix("#0")


def torch_name(var: Var) -> str:
    return base_name(var).replace(".", ":")


class Runner:
    """Compiles what is asked for, once each, and runs it on the module's own memory."""

    def __init__(self, program: Program, outputs: list[str]) -> None:
        self.program, self.outputs = program, outputs
        self.feeds = [base_name(var) for var in program.feeds]
        self.parameters = [base_name(var) for var in program.parameters]
        self.torch_names = [torch_name(var) for var in program.parameters]
        self.scope = Scope()
        self.borrowed: dict[str, Any] = {}
        self.executors: dict[object, Executor] = {}
        self.lock = threading.Lock()

    def __reduce__(self) -> tuple[type, tuple[Program, list[str]]]:
        return Runner, (self.program, self.outputs)

    def borrow(self, parameters: Sequence[torch.Tensor]) -> None:
        for name, tensor in zip(self.parameters, parameters):
            held = self.borrowed.get(name)
            if held is None or held.data_ptr() != tensor.data_ptr():
                self.scope._borrow(name, tensor.detach().numpy())
                self.borrowed[name] = tensor.detach()

    def executor(self, training: bool, wanted: tuple[str, ...] = ()) -> Executor:
        """For the outputs, or else for the gradients of the feeds and parameters in `wanted`."""
        key = training, wanted, torch.get_num_threads()
        if key not in self.executors:
            program, fetch = self.program.copy(), list[Var | str](self.outputs)
            if not training:
                program = program._without_updates(inference=True)
            if wanted:
                program = program._without_updates()
                targets = [program[name] for name in self.outputs if program[name].dtype in FLOATS]
                seeds = [seed_for(target, f"@seed{k}") for k, target in enumerate(targets)]
                fetch = list(_core.gradients(targets, [program[f"{name}#0"] for name in wanted], seeds))
            plan = _core.compile(program, fetch)
            self.executors[key] = Executor(plan, self.scope, threads=torch.get_num_threads())
        return self.executors[key]


def seed_for(target: Var, name: str) -> Var:
    shape = [size if isinstance(size, int) else Dim(f"{name}.{axis}") for axis, size in enumerate(target.shape)]
    return target.program.feed(name, target.dtype, shape)


class Call:
    """One use of the module, from its forward pass to its backward one."""

    def __init__(self, runner: Runner, training: bool, feeds: dict[str, Any]) -> None:
        self.runner, self.training, self.feeds = runner, training, feeds
        self.offsets: list[tuple[Any, ...]] = []
        self.step = 0


class Function(torch.autograd.Function):
    """The backward pass works the forward one out again, with the same random numbers, so nothing is kept between."""

    @staticmethod
    def forward(context: Any, call: Call, *inputs: Any) -> tuple[torch.Tensor, ...]:
        runner = call.runner
        with runner.lock:
            runner.borrow(inputs[len(call.feeds) :])
            # Drawn from PyTorch's generator, so that `torch.manual_seed` and checkpointing govern dropout.
            call.step = runner.scope.step = int(torch.randint(1 << 62, ())) if call.training else 0
            results = list(runner.executor(call.training).run(call.feeds))
        call.offsets = [result.offsets if isinstance(result, Ragged) else () for result in results]
        outputs = tuple(torch.from_numpy(each.values if isinstance(each, Ragged) else each) for each in results)
        context.call = call
        context.mark_non_differentiable(*(each for each in outputs if not each.is_floating_point()))
        context.is_float = [each.is_floating_point() for each in outputs]
        # Saving them makes PyTorch refuse a backward pass after one has changed in place.
        context.save_for_backward(*(each for each in inputs if isinstance(each, torch.Tensor)))
        return outputs

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, *seeds: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        call: Call = context.call
        runner = call.runner
        saved = context.saved_tensors
        names = [*call.feeds, *runner.parameters]
        wanted = tuple(name for name, needed in zip(names, context.needs_input_grad[1:]) if needed)
        floats = (seed for seed, is_float in zip(seeds, context.is_float) if is_float)
        feeds = call.feeds | {f"@seed{k}": seed for k, seed in enumerate(floats)}
        with runner.lock:
            runner.borrow(saved[len(saved) - len(runner.parameters) :])
            runner.scope.step = call.step
            found = dict(zip(wanted, runner.executor(call.training, wanted).run(feeds)))

        def gradient(name: str) -> torch.Tensor:
            value = torch.from_numpy(found[name].values if isinstance(found[name], Ragged) else found[name])
            feed = call.feeds.get(name)
            return value if feed is None else value.reshape((feed.values if isinstance(feed, Ragged) else feed).shape)

        return None, *(gradient(name) if name in found else None for name in names)
