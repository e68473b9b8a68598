"""Each workload in f32 and in int8, and `transformer` against ONNX Runtime's int8. All are called from Python."""

import functools
from collections.abc import Mapping

import lodc
import ort_int8
import ort_peer
import python_side
import workloads as w
from dialogue import median_pass, wait_until_idle
from options import parser_for
from report import publish, table
from worker import Job

WAYS = ("dynamic", "static", "static, QDQ", "static, products", "static, QDQ, products")


def best_times(jobs: Mapping[str, Job], rounds: int, seconds: float) -> dict[str, float]:
    """The jobs take turns, and each keeps its best round."""
    times: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(rounds):
        for name, job in jobs.items():
            wait_until_idle()
            times[name].append(median_pass(job.one_pass, seconds, passes=1))
    return {name: min(each) for name, each in times.items()}


def peer_jobs(case: w.Case) -> dict[str, Job]:
    """The fastest dynamic form and the fastest static one, from a short trial of all."""
    calibration = [ort_peer.feed(batch) for batch in w.batches(w.Case(case.name, "infer", case.data, 4))]
    model = functools.partial(ort_peer.model_of, case.name, case.embedding)
    jobs = {
        f"{way}; {form}": ort_peer.job_for(session, case, form)
        for way, session in ort_int8.sessions(case.name, model, calibration, WAYS)
        for form in ort_peer.forms(case)
    }
    trials = {name: Job(job.step, job.inputs[: len(job.inputs) // 4]) for name, job in jobs.items()}
    times = best_times(trials, 2, 0)
    ranked = sorted(jobs, key=times.__getitem__)
    return {
        name: jobs[name] for name in (next(each for each in ranked if kind in each) for kind in ("dynamic", "static"))
    }


def main() -> None:
    parser = parser_for(__doc__, "output")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--no-peer", action="store_true", help="time lodc alone")
    args = parser.parse_args()
    rows, peer_rows = [], []
    for name in args.names:
        first = w.Case(name, "infer", args.data, 4)
        model = python_side.model_for(first)
        small = lodc.quantize(model.program, model.scope, python_side.feeds_for(first, model.program))
        shrink = small.report.bytes_before / small.report.bytes_after
        for mode in ("infer", "latency"):
            case = w.Case(name, mode, args.data)
            jobs = {
                "f32": python_side.job_of(case, model.program, model.scope),
                "int8": python_side.job_of(case, small.program, small.scope),
            }
            peers = peer_jobs(case) if name == "transformer" and not args.no_peer else {}
            times = best_times(jobs | peers, args.rounds, 0.1)
            exact, ours = times["f32"], times["int8"]
            rows.append([name, mode, f"{exact:.3g}", f"{ours:.3g}", f"{exact / ours:.2f}", f"{shrink:.2f}"])
            peer_rows += [[name, mode, way, f"{times[way]:.3g}", f"{times[way] / ours:.2f}"] for way in peers]
    own = table(["Workload", "Mode", "f32, ms", "int8, ms", "f32 ÷ int8", "Weights shrink by"], rows)
    theirs = table(["Workload", "Mode", "ONNX Runtime's int8", "ms", "÷ lodc's int8"], peer_rows)
    publish(args.output, "int8", rows + peer_rows, own, *[theirs] * bool(peer_rows))


if __name__ == "__main__":
    main()
