#!/usr/bin/env python3
"""Measures what load generators cost, and how far their numbers are from the referee's truth.

Each client runs on core 1, against a referee on core 0. The clients take turns, so that they share the machine's
noise, and each figure is the median of the runs. A peer takes part if its program is given.
"""

import argparse
import contextlib
import json
import re
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import harness
from clients import CLIENTS, Launch, Load
from harness import quantile, referee, run_client, truth

Figures = dict[str, float]
PEERS = ["vllm-bench", "aiperf", "guidellm", "k6"]
STREAMING = ["floor", "benchrun", "vllm-bench", "aiperf", "guidellm"]
ONE_TOKEN = Load(requests=50_000, concurrency=64, output_tokens=1)


@dataclass
class Client:
    name: str
    program: str


@contextlib.contextmanager
def staged(client: Client, load: Load, *referee_flags: object) -> Iterator[tuple[Launch, Path, str]]:
    with tempfile.TemporaryDirectory() as name, referee(*referee_flags) as url:
        yield CLIENTS[client.name](client.program, url, load, Path(name)), Path(name), url


def expect_count(client: Client, load: Load, **counts: int) -> None:
    if any(count != load.requests for count in counts.values()):
        raise SystemExit(f"{client.name}: planned {load.requests} requests, but {counts}")


def accuracy(load: Load, itl_ms: int, client: Client) -> Figures:
    with staged(client, load, "--ttft-ms", 50, "--itl-ms", itl_ms) as (launch, folder, url):
        usage = run_client(launch.command, folder)
        assert launch.timings
        served, timings = [request for request in truth(url) if request["ok"]], launch.timings()
        real_itl = json.loads(harness.get(f"{url}/gaps"))
    reported = timings.ttfts_ms
    expect_count(client, load, served=len(served), reported=len(reported))
    assert load.rate
    real = [request["ttft_ms"] for request in served]
    offsets = [request["arrived_ms"] - 1e3 * index / load.rate for index, request in enumerate(served)]
    real_tpot = statistics.mean((it["last_token_ms"] - it["ttft_ms"]) / (it["tokens"] - 1) for it in served)
    itl_errors = [ours - true for ours, true in zip(timings.itl_ms or [], real_itl, strict=False)]
    on_time = quantile(offsets, 0.01)
    return {
        "CPU, µs a token": 1e6 * usage.cpu_s / (load.requests * load.output_tokens),
        "peak MiB": usage.peak_mib,
        "TTFT error p50, ms": quantile(reported, 0.5) - quantile(real, 0.5),
        "TTFT error p99, ms": quantile(reported, 0.99) - quantile(real, 0.99),
        "TPOT error, µs": 1e3 * (timings.tpot_ms - real_tpot),
        **dict(zip(["itl error p50, ms", "itl error p99, ms"], itl_errors, strict=False)),
        "sends late p50, ms": quantile(offsets, 0.5) - on_time,
        "sends late p99, ms": quantile(offsets, 0.99) - on_time,
        "connections": len({request["connection"] for request in served}),
    }


def throughput(load: Load, client: Client) -> Figures:
    with staged(client, load, "--ttft-ms", 0, "--itl-ms", 0) as (launch, folder, url):
        usage = run_client(launch.command, folder)
        arrivals = [request["arrived_ms"] for request in truth(url) if request["ok"]]
    expect_count(client, load, served=len(arrivals))
    return {"requests a second": 1e3 * len(arrivals) / (arrivals[-1] - arrivals[0]), "peak MiB": usage.peak_mib}


def growth(measure: Callable[[Load, Client], Figures], load: Load, client: Client) -> Figures:
    short, long = (measure(replace(load, requests=load.requests * times), client)["peak MiB"] for times in (1, 10))
    return {"peak MiB": short, "peak MiB, ten times as long": long, "ratio": long / short}


def start_up(client: Client) -> Figures:
    """A client that has sent nothing after a minute is stopped, and its figures are lower bounds."""
    load = Load(requests=10_000, rate=10, input_tokens=8192)
    with tempfile.NamedTemporaryFile() as bodies, staged(client, load, "--bodies", bodies.name) as (launch, folder, _):
        command, began = [*harness.ON_CLIENT_CORE, *launch.command], time.monotonic()
        with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
            try:
                while not (sent := Path(bodies.name).stat().st_size > 0) and time.monotonic() - began < 60:
                    if process.poll() is not None:
                        raise SystemExit(f"{client.name} sent no request")
                    time.sleep(0.001)
                elapsed, status = time.monotonic() - began, Path(f"/proc/{process.pid}/status").read_text()
            finally:
                process.kill()
    return {"sent": sent, "seconds": elapsed, "peak MiB": int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) / 1024}


def check_time(client: Client) -> Figures:
    """On copies of the shipped scenarios, each of which imports the shared library."""
    shipped = harness.ROOT / "scenarios"
    sources = [(shipped / f"{name}.bench").read_text() for name in ("steady_chat", "ramp", "spike", "closed_loop")]
    figures = {}
    for count in (1_000, 10_000):
        with tempfile.TemporaryDirectory() as name:
            shutil.copy(shipped / "benchrun.toml", name)
            shutil.copytree(shipped / "lib", Path(name, "lib"))
            for index in range(count):
                source = sources[index % len(sources)].replace('scenario "', f'scenario "{index} ')
                Path(name, f"{index}.bench").write_text(source)
            began = time.monotonic()
            run_client([client.program, "check", "."], Path(name))
            figures[f"seconds for {count:,} files"] = time.monotonic() - began
    return figures


def overload(client: Client) -> Figures:
    """It must stop, report that the client could not keep up, and exit with 4."""
    with staged(client, Load(requests=10_000_000, rate=1_000_000, output_tokens=1), "--ttft-ms", 0) as (
        launch,
        folder,
        _,
    ):
        began = time.monotonic()
        usage = run_client(launch.command, folder, exit_code=4)
    if "the client is the limit" not in usage.output:
        raise SystemExit(f"benchrun did not name the client:\n{usage.output}")
    return {"seconds to give up": time.monotonic() - began, "peak MiB": usage.peak_mib}


@dataclass
class Benchmark:
    title: str
    clients: list[str]
    measure: Callable[[Client], Figures]


BENCHMARKS = {
    "40": Benchmark("40 requests/s for 10 s", STREAMING, partial(accuracy, Load(400, rate=40), 10)),
    "200": Benchmark("200 requests/s for 10 s", STREAMING[:4], partial(accuracy, Load(2000, rate=200), 10)),
    "400": Benchmark("400 requests/s for 10 s", STREAMING[:3], partial(accuracy, Load(4000, rate=400), 10)),
    "expect": Benchmark(
        "200 requests/s, with each reply checked",
        ["benchrun", "benchrun with expect"],
        partial(accuracy, Load(2000, rate=200), 10),
    ),
    "threads": Benchmark(
        "400 requests/s, on both cores",
        ["benchrun with one thread", "benchrun with two threads"],
        partial(accuracy, Load(4000, rate=400), 10),
    ),
    "streams": Benchmark(
        "10,000 open streams at 10 tokens/s each", ["benchrun"], partial(accuracy, Load(11_000, rate=400), 100)
    ),
    "closed": Benchmark(
        "One-token requests in a closed loop of 64", ["benchrun", "vllm-bench", "k6"], partial(throughput, ONE_TOKEN)
    ),
    "longer": Benchmark(
        "400 requests/s for 10 s and for 100 s",
        ["benchrun"],
        partial(growth, lambda load, client: accuracy(load, 10, client), Load(4000, rate=400)),
    ),
    "more": Benchmark("50,000 and 500,000 one-token requests", ["benchrun"], partial(growth, throughput, ONE_TOKEN)),
    "start": Benchmark("To the first of 10,000 prompts of 8,192 tokens", ["benchrun", "vllm-bench"], start_up),
    "check": Benchmark("benchrun check", ["benchrun"], check_time),
    "overload": Benchmark("Asked for a million requests a second", ["benchrun"], overload),
}


def medians(benchmark: Benchmark, clients: list[Client], runs: int) -> dict[str, Figures]:
    rounds = [{client.name: benchmark.measure(client) for client in clients} for _ in range(runs)]
    return {
        name: {figure: statistics.median(figures[name][figure] for figures in rounds) for figure in first}
        for name, first in rounds[0].items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", nargs="+", choices=BENCHMARKS, default=list(BENCHMARKS))
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--benchrun", type=Path, metavar="PROGRAM", help="default: a release build of this checkout")
    for peer in PEERS:
        parser.add_argument(f"--{peer}", dest=peer, type=Path, metavar="PROGRAM")
    args = parser.parse_args()

    programs = {name: str(path.absolute()) for name in ["benchrun", *PEERS] if (path := vars(args)[name])}
    programs["benchrun"] = programs.get("benchrun") or harness.build_benchrun()
    programs |= {name: programs["benchrun"] for name in CLIENTS if name.startswith("benchrun with")}
    programs["floor"] = harness.build_referee()
    harness.allow_many_sockets()
    for benchmark in (BENCHMARKS[name] for name in args.only):
        clients = [Client(name, programs[name]) for name in benchmark.clients if name in programs]
        harness.print_table(benchmark.title, medians(benchmark, clients, args.runs))


if __name__ == "__main__":
    main()
