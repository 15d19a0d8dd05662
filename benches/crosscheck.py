#!/usr/bin/env python3
"""Runs benchrun, vllm-bench and AIPerf on the same kinds of workload, and prints what each reports beside what the
server itself measured: the referee's truth and, if its URL is given, the counters of a llama.cpp server.

llama.cpp must be on loopback, idle, started with --metrics, and serve SmolLM2-135M-Instruct.
"""

import argparse
import json
import statistics
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import harness
from clients import TOKENIZER
from harness import read_json, run_client

Figures = dict[str, float]
COLUMNS = ["failed", "input tokens", "output tokens", "TTFT, ms", "TPOT, ms", "latency, ms"]
WORKLOADS = ["synthetic", "sharegpt", "sonnet"]
SYNTHETIC_TOKENS, SONNET_TOKENS, SONNET_PREFIX, OUTPUT_TOKENS = 128, 250, 100, 16


@dataclass
class Trial:
    url: str
    workload: str
    requests: int
    concurrency: int
    sharegpt: Path
    sonnet: Path
    folder: Path


def benchrun(program: str, trial: Trial) -> list[float]:
    dataset = {
        "synthetic": f"synthetic {{ input_tokens = {SYNTHETIC_TOKENS}",
        "sharegpt": f'sharegpt {{ path = "{trial.sharegpt}"',
        "sonnet": f'sonnet {{ path = "{trial.sonnet}"; input_tokens = {SONNET_TOKENS}; prefix_tokens = {SONNET_PREFIX}',
    }[trial.workload]
    (trial.folder / "load.bench").write_text(
        f'scenario "crosscheck" {{\n  target {{ backend = "openai"; url = "{trial.url}"; tokenizer = "{TOKENIZER}" }}\n'
        f"  dataset {dataset}; output_tokens = {OUTPUT_TOKENS} }}\n"
        f"  stage load {{ concurrency = {trial.concurrency}; requests = {trial.requests} }}\n}}\n"
    )
    run_client([program, "load.bench", "--out", "out"], trial.folder)
    metrics = read_json(trial.folder / "out/results.json")["scenarios"][0]["metrics"]
    names = ("input_tokens", "output_tokens", "ttft_ms", "tpot_ms", "latency_ms")
    return [metrics["errors"], *(metrics[name]["mean"] for name in names)]


def vllm_bench(program: str, trial: Trial) -> list[float]:
    dataset = {
        # Given text, it checks lengths with a call to `/tokenize` that llama.cpp does not understand.
        "synthetic": f"random --prompt-token-ids --random-input-len {SYNTHETIC_TOKENS} "
        f"--random-output-len {OUTPUT_TOKENS}",
        "sharegpt": f"sharegpt --dataset-path {trial.sharegpt} --sharegpt-output-len {OUTPUT_TOKENS}",
        "sonnet": f"sonnet --dataset-path {trial.sonnet} --sonnet-input-len {SONNET_TOKENS} "
        f"--sonnet-prefix-len {SONNET_PREFIX} --sonnet-output-len {OUTPUT_TOKENS}",
    }[trial.workload]
    flags = (
        f"--backend openai --base-url {trial.url} --model {TOKENIZER} --dataset-name {dataset} --ignore-eos "
        f"--num-prompts {trial.requests} --max-concurrency {trial.concurrency} --percentile-metrics ttft,tpot,e2el "
        "--disable-tqdm --save-result --result-filename out.json"
    )
    run_client([program, *flags.split()], trial.folder)
    result = read_json(trial.folder / "out.json")
    tokens = [result[f"total_{side}_tokens"] / result["completed"] for side in ("input", "output")]
    return [result["failed"], *tokens, *(result[f"mean_{name}_ms"] for name in ("ttft", "tpot", "e2el"))]


def aiperf(program: str, trial: Trial) -> list[float]:
    """It takes no ShareGPT file, so it gets the first turns as rows. Its own synthetic text is Shakespeare."""
    rows = [{"text": entry["conversations"][0]["value"]} for entry in read_json(trial.sharegpt)]
    (trial.folder / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    dataset = {
        "synthetic": f"--isl {SYNTHETIC_TOKENS}",
        "sharegpt": "--input-file rows.jsonl --custom-dataset-type single_turn --dataset-sampling-strategy shuffle",
        "sonnet": f"--isl {SONNET_TOKENS - SONNET_PREFIX} --num-prefix-prompts 1 "
        f"--prefix-prompt-length {SONNET_PREFIX}",
    }[trial.workload]
    flags = (
        f"profile --model {TOKENIZER} --url {trial.url} --endpoint-type completions --streaming {dataset} "
        f"--extra-inputs max_tokens:{OUTPUT_TOKENS} --extra-inputs ignore_eos:true --concurrency {trial.concurrency} "
        f"--request-count {trial.requests} --ui-type none --no-gpu-telemetry --no-server-metrics "
        "--use-server-token-count --artifact-dir out"
    )
    run_client([program, *flags.split()], trial.folder)
    result = read_json(trial.folder / "out/profile_export_aiperf.json")
    lengths = ["input_sequence_length", "output_sequence_length"]
    names = (*lengths, "time_to_first_token", "inter_token_latency", "request_latency")
    return [trial.requests - result["request_count"]["avg"], *(result[name]["avg"] for name in names)]


TOOLS = {"benchrun": benchrun, "vllm-bench": vllm_bench, "aiperf": aiperf}


def against_referee(url: str, run: Callable[[], Figures]) -> Figures:
    reported, served = run(), harness.truth(url)
    ttft, latency = (statistics.mean(request[key] for request in served) for key in ("ttft_ms", "last_token_ms"))
    real = {"TTFT": ttft, "TPOT": (latency - ttft) / (OUTPUT_TOKENS - 1), "latency": latency}
    return reported | {f"{name} off, %": 100 * (reported[f"{name}, ms"] / value - 1) for name, value in real.items()}


def against_llama(url: str, requests: int, run: Callable[[], Figures]) -> Figures:
    def counters() -> dict[str, float]:
        samples = (line.split() for line in harness.get(f"{url}/metrics").splitlines() if line.startswith("llamacpp:"))
        return {name.removeprefix("llamacpp:"): float(value) for name, value in samples}

    before, reported = counters(), run()
    each = {name: (value - before[name]) / (requests - reported["failed"]) for name, value in counters().items()}
    return reported | {
        "server: tokens prefilled": each["prompt_tokens_total"],
        "server: prefill, ms": 1e3 * each["prompt_seconds_total"],
        "server: TPOT, ms": 1e3 * each["tokens_predicted_seconds_total"] / (OUTPUT_TOKENS - 1),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sharegpt", type=Path, required=True, metavar="FILE")
    parser.add_argument("--sonnet", type=Path, required=True, metavar="FILE")
    parser.add_argument("--llama", metavar="URL")
    for tool in TOOLS:
        parser.add_argument(f"--{tool}", dest=tool, type=Path, metavar="PROGRAM")
    args = parser.parse_args()
    programs = {name: str(path.absolute()) for name in TOOLS if (path := vars(args)[name])}
    programs = {"benchrun": programs.get("benchrun") or harness.build_benchrun()} | programs

    def runs(url: str, requests: int, concurrency: int) -> dict[str, Callable[[], Figures]]:
        def of(workload: str, tool: str) -> Callable[[], Figures]:
            def run() -> Figures:
                with tempfile.TemporaryDirectory() as folder:
                    files = args.sharegpt.absolute(), args.sonnet.absolute(), Path(folder)
                    reported = TOOLS[tool](programs[tool], Trial(url, workload, requests, concurrency, *files))
                return dict(zip(COLUMNS, reported, strict=True))

            return run

        return {f"{workload}, {tool}": of(workload, tool) for workload in WORKLOADS for tool in programs}

    with harness.referee("--ttft-ms", 50, "--itl-ms", 10, "--seconds", 1800) as url:
        rows = {name: against_referee(url, run) for name, run in runs(url, 200, 16).items()}
        harness.print_table("The referee: means of 200 requests, 16 at a time", rows)
    if args.llama:
        rows = {name: against_llama(args.llama, 12, run) for name, run in runs(args.llama, 12, 1).items()}
        harness.print_table("llama.cpp: means of 12 requests, one at a time", rows)


if __name__ == "__main__":
    main()
