"""What the benchmarks share: the programs under test, the referee, and running a client on a core of its own."""

import contextlib
import functools
import json
import resource
import subprocess
import urllib.request
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
ON_SERVER_CORE = ["taskset", "-c", "0"]
ON_CLIENT_CORE = ["taskset", "-c", "1"]
LONGEST_RUN_S = 600


@functools.cache
def build_benchrun() -> str:
    subprocess.run(["cargo", "build", "--release", "--quiet"], cwd=ROOT, check=True)
    return str(ROOT / "target/release/benchrun")


@functools.cache
def build_referee() -> str:
    program = ROOT / "target/referee"
    program.parent.mkdir(exist_ok=True)
    subprocess.run(["rustc", "--edition", "2024", "-O", ROOT / "benches/referee/main.rs", "-o", program], check=True)
    return str(program)


def allow_many_sockets() -> None:
    """Every program started from here inherits the limit, so none is favoured for raising its own."""
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


@contextlib.contextmanager
def referee(*flags: object) -> Iterator[str]:
    """Runs a referee and yields its URL."""
    command = [*ON_SERVER_CORE, build_referee(), "serve", *map(str, flags)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            yield server.stdout.readline().strip()
        finally:
            server.kill()


def get(url: str) -> str:
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=60) as reply:
        return str(reply.read().decode())


def truth(url: str) -> list[dict[str, Any]]:
    """What the referee did with each request since the last call, in order of arrival."""
    return sorted(json.loads(get(f"{url}/truth")), key=lambda request: request["arrived_ms"])


@dataclass
class Usage:
    cpu_s: float
    peak_mib: float
    output: str


def run_client(command: Sequence[str], folder: Path, exit_code: int = 0) -> Usage:
    """Runs it to its end, start-up included. Its standard output goes to the file `stdout`."""
    timed = ["/usr/bin/time", "-q", "-f", "%U %S %M", "-o", "usage", *ON_CLIENT_CORE, *command]
    with open(folder / "stdout", "w") as stdout:
        done = subprocess.run(
            timed, cwd=folder, stdout=stdout, stderr=subprocess.PIPE, text=True, timeout=LONGEST_RUN_S
        )
    output = (folder / "stdout").read_text() + done.stderr
    if done.returncode != exit_code:
        raise SystemExit(f"{command[0]} exited with {done.returncode}:\n{output[-2000:]}")
    user, system, peak_kib = map(float, (folder / "usage").read_text().split())
    return Usage(user + system, peak_kib / 1024, output)


def read_json(path: Path) -> Any:
    return json.loads(path.read_text())


def json_lines(path: Path) -> list[Any]:
    return [json.loads(line) for line in path.read_text().splitlines()]


def quantile(values: Sequence[float], share: float) -> float:
    return sorted(values)[min(len(values) - 1, int(share * len(values)))]


def print_table(title: str, rows: dict[str, dict[str, float]]) -> None:
    def shown(value: float | None) -> str:
        return "" if value is None else f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"

    columns = list(dict.fromkeys(column for row in rows.values() for column in row))
    print(f"\n{title}\n\n| | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")
    for name, row in rows.items():
        print(f"| {name} | {' | '.join(shown(row.get(column)) for column in columns)} |", flush=True)
