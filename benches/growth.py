#!/usr/bin/env python3
"""Runs each dimension of a job at its usual size and at ten times that, and shows how CPU and memory grow.

It exits with 1 if ten times the size takes over 13 times the CPU.
"""

import argparse
import json
import statistics
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import harness

MOST_GROWTH = 13
# A shorter CPU time is mostly the rounding of the clock.
LEAST_CPU_S = 0.02
SIMULATOR = 'backend = "sim"; step_time = 1ms; slots = 4096'
PROMPTS = "dataset synthetic { input_tokens = 8; output_tokens = 2 }"
BRIEF_LOAD = "rate = 1000; arrival = even; requests = 4"


@dataclass
class Workspace:
    program: str
    folder: Path

    def write(self, body: str, dataset: str = PROMPTS, target: str = f"target {{ {SIMULATOR} }}") -> None:
        (self.folder / "a.bench").write_text(f'scenario "growth" {{\n{target}\n{dataset}\n{body}\n}}\n')

    def write_rows(self, rows: list[dict[str, object]]) -> None:
        (self.folder / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))

    def prepare(self, arguments: str) -> None:
        harness.run_client([self.program, *arguments.split()], self.folder)

    def save_run(self, body: str) -> None:
        self.write(body)
        self.prepare("a.bench --out run")


def stages(count: int, rule: str = "") -> str:
    return "\n".join(f"stage s{number} {{ {BRIEF_LOAD}; {rule} }}" for number in range(count))


def plan_stages(work: Workspace, size: int) -> str:
    work.write(stages(size, "assert ttft.max < 1m"))
    return "plan a.bench"


def run_stages(work: Workspace, size: int) -> str:
    work.write(stages(size, "assert ttft.max < 1m"))
    return "a.bench --quiet --out run --overwrite"


def judge_stages(rule_in_each: str, rule_over_all: str = "") -> Callable[[Workspace, int], str]:
    def set_up(work: Workspace, size: int) -> str:
        work.save_run(stages(size))
        work.write(f"{stages(size, rule_in_each)}\n{rule_over_all}")
        return "judge a.bench --results run --baseline run"

    return set_up


def compare_stages(work: Workspace, size: int) -> str:
    work.save_run(stages(size))
    return "compare run run"


def judge_assertions(work: Workspace, size: int) -> str:
    work.save_run(stages(100))
    work.write(stages(100) + "".join(f"\nassert ttft.p{50 + number / 100} < 1m" for number in range(size)))
    return "judge a.bench --results run"


def run_tenants(work: Workspace, size: int) -> str:
    tenant = "tenant t{} {{ rate = 20; arrival = even; assert ttft.max < 1m }}"
    work.write("stage s { duration = 2s\n" + "\n".join(map(tenant.format, range(size))) + "\n}")
    return "a.bench --quiet --out run --overwrite"


def run_sessions(work: Workspace, size: int) -> str:
    requests = [{"in": 64 * blocks, "out": 2, "hash_ids": list(range(blocks))} for blocks in (4, 6, 8)]
    work.write_rows([{"block_size": 64, "requests": requests}] * size)
    work.write(f"stage s {{ concurrency = 16; requests = {size} }}", 'dataset sessions { path = "rows.jsonl" }')
    return "a.bench --quiet --out run --overwrite"


def run_blocks(work: Workspace, size: int) -> str:
    targets = "".join(f'[target.{name}]\nbackend = "sim"\nstep_time = "100us"\n' for name in "ab")
    (work.folder / "benchrun.toml").write_text(targets)
    rule = 'assert target("a").ttft.median < 100 * target("b").ttft.median'
    load = f"stage s {{ rate = 2000; arrival = even; duration = {2 * size}ms }}"
    work.write(f"{load}\n{rule}", target="targets = [a, b]; interleave = 2ms")
    return "a.bench --quiet --out run --overwrite"


def show_history(work: Workspace, size: int) -> str:
    work.write(stages(1, "assert ttft.max < 1m"))
    for _ in range(size):
        work.prepare("a.bench --out run --overwrite --history history")
    return "history show history --format html"


def plan_rows(work: Workspace, size: int) -> str:
    work.write_rows([{"body": {"messages": [{"role": "user", "content": "word " * 200}]}}] * size)
    work.write(stages(1), 'dataset recorded { path = "rows.jsonl" }')
    return "plan a.bench"


# Each has its usual size, and a function that sets it up and gives the command to measure.
DIMENSIONS: dict[str, tuple[int, Callable[[Workspace, int], str]]] = {
    "plan: stages, each with an assertion": (300, plan_stages),
    "run: the same": (300, run_stages),
    "judge: the same": (300, judge_stages("assert ttft.max <= baseline.ttft.max + 1m")),
    "judge: windows across stages": (300, judge_stages("", "assert every 1ms: ttft.max < 1m")),
    "judge: assertions over 100 stages": (100, judge_assertions),
    "compare: stages": (300, compare_stages),
    "run: tenants": (10, run_tenants),
    "run: sessions": (300, run_sessions),
    "run: interleaved blocks": (100, run_blocks),
    "history show: runs": (30, show_history),
    "plan: rows of a log": (10_000, plan_rows),
}


def measure(program: str, set_up: Callable[[Workspace, int], str], size: int, runs: int) -> tuple[float, float]:
    """The median CPU time and peak memory."""
    with tempfile.TemporaryDirectory() as folder:
        command = [program, *set_up(Workspace(program, Path(folder)), size).split()]
        usages = [harness.run_client(command, Path(folder)) for _ in range(runs)]
    return statistics.median(it.cpu_s for it in usages), statistics.median(it.peak_mib for it in usages)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", default="", metavar="TEXT", help="the dimensions whose names hold this")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--benchrun", type=Path, metavar="PROGRAM", help="default: a release build of this checkout")
    args = parser.parse_args()
    program = str(args.benchrun.absolute()) if args.benchrun else harness.build_benchrun()

    rows = {}
    for name, (size, set_up) in DIMENSIONS.items():
        if args.only in name:
            (cpu, mib), (large_cpu, large_mib) = (measure(program, set_up, size * it, args.runs) for it in (1, 10))
            growth = large_cpu / max(cpu, LEAST_CPU_S)
            rows[name] = {"size": size, "CPU, s": cpu, "at ten times": large_cpu, "ratio": growth}
            rows[name] |= {"peak MiB": mib, "MiB at ten times": large_mib}
    harness.print_table("Each dimension at its usual size and at ten times that", rows)
    if too_steep := [name for name, row in rows.items() if row["ratio"] > MOST_GROWTH]:
        raise SystemExit(f"CPU grows faster than the job: {'; '.join(too_steep)}")


if __name__ == "__main__":
    main()
