"""How to ask each client for the same load, and how to read the timings that it reports."""

import json
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from harness import json_lines, quantile, read_json

TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"


@dataclass(frozen=True)
class Load:
    """Streamed completions: evenly spaced at `rate`, or else in a closed loop of `concurrency`."""

    requests: int
    rate: int | None = None
    concurrency: int | None = None
    input_tokens: int = 128
    output_tokens: int = 256


@dataclass
class Timings:
    ttfts_ms: list[float]
    # The mean over requests.
    tpot_ms: float
    # The median and p99 of all gaps between tokens, if the client reports gaps.
    itl_ms: list[float] | None


@dataclass
class Launch:
    command: list[str]
    timings: Callable[[], Timings] | None = None


def floor(program: str, url: str, load: Load, folder: Path) -> Launch:
    flags = f"floor --port {url.rsplit(':', 1)[1]} --rate {load.rate} --requests {load.requests}"
    command = [program, *flags.split(), "--tokens", str(load.output_tokens)]
    return Launch(command, lambda: Timings(**read_json(folder / "stdout")))


def benchrun(program: str, url: str, load: Load, folder: Path, expect: str = "") -> Launch:
    pace = f"rate = {load.rate}; arrival = even" if load.rate else f"concurrency = {load.concurrency}"
    (folder / "load.bench").write_text(
        f'scenario "overhead" {{\n  target {{ backend = "openai"; url = "{url}"; model = "referee" }}\n'
        f"  dataset synthetic {{ input_tokens = {load.input_tokens}; output_tokens = {load.output_tokens}\n"
        f"    {expect} }}\n"
        f"  stage load {{ {pace}; requests = {load.requests} }}\n}}\n"
    )

    def timings() -> Timings:
        metrics = read_json(folder / "out/results.json")["scenarios"][0]["metrics"]
        ttfts = [record["first_token_ms"] - record["sent_ms"] for record in json_lines(folder / "out/requests.jsonl")]
        return Timings(ttfts, metrics["tpot_ms"]["mean"], [metrics["itl_ms"]["median"], metrics["itl_ms"]["p99"]])

    return Launch([program, "load.bench", "--out", "out"], timings)


def vllm_bench(program: str, url: str, load: Load, folder: Path) -> Launch:
    pace = f"--request-rate {load.rate} --burstiness 1e9" if load.rate else f"--max-concurrency {load.concurrency}"
    flags = (
        f"--backend openai --base-url {url} --model {TOKENIZER} --dataset-name random {pace} "
        f"--random-input-len {load.input_tokens} --random-output-len {load.output_tokens} "
        f"--num-prompts {load.requests} --disable-tqdm --save-result --save-detailed --result-filename out.json"
    )

    def timings() -> Timings:
        result = read_json(folder / "out.json")
        ttfts = [1e3 * ttft for ttft in result["ttfts"]]
        return Timings(ttfts, result["mean_tpot_ms"], [result["median_itl_ms"], result["p99_itl_ms"]])

    return Launch([program, *flags.split()], timings)


def aiperf(program: str, url: str, load: Load, folder: Path) -> Launch:
    flags = (
        f"profile --model {TOKENIZER} --url {url} --endpoint-type completions --streaming --isl {load.input_tokens} "
        f"--osl {load.output_tokens} --request-rate {load.rate} --arrival-pattern constant --ui-type none "
        f"--request-count {load.requests} --no-gpu-telemetry --no-server-metrics --use-server-token-count "
        "--artifact-dir out"
    )

    def timings() -> Timings:
        metrics = [record["metrics"] for record in json_lines(folder / "out/profile_export.jsonl")]
        metrics = [found for found in metrics if "time_to_first_token" in found]
        gaps = [gap for found in metrics for gap in found["inter_chunk_latency"]["value"]]
        return Timings(
            [found["time_to_first_token"]["value"] for found in metrics],
            statistics.mean(found["inter_token_latency"]["value"] for found in metrics),
            [quantile(gaps, 0.5), quantile(gaps, 0.99)],
        )

    return Launch([program, *flags.split()], timings)


def guidellm(program: str, url: str, load: Load, folder: Path) -> Launch:
    flags = (
        f"run --backend kind=openai_http,target={url},model={TOKENIZER},request_format=/v1/completions "
        f"--profile kind=constant,rate={load.rate} --constraint kind=max_requests,count={load.requests} "
        f"--data kind=synthetic_text,prompt_tokens={load.input_tokens},output_tokens={load.output_tokens} "
        "--disable-console --output kind=json,path=out.json"
    )

    def timings() -> Timings:
        requests = read_json(folder / "out.json")["benchmarks"][0]["requests"]["successful"]
        # It keeps only the mean gap of each request, which is TPOT.
        tpot = statistics.mean(request["inter_token_latency_ms"] for request in requests)
        return Timings([request["time_to_first_token_ms"] for request in requests], tpot, None)

    return Launch([program, *flags.split()], timings)


def k6(program: str, url: str, load: Load, folder: Path) -> Launch:
    """It reads each reply whole, so it has no TTFT."""
    body = {"model": "referee", "prompt": " the" * load.input_tokens, "max_tokens": load.output_tokens, "stream": True}
    (folder / "load.js").write_text(
        'import http from "k6/http";\n'
        f"export const options = {{ vus: {load.concurrency}, iterations: {load.requests} }};\n"
        f"const body = {json.dumps(json.dumps(body))};\n"
        'const params = { headers: { "content-type": "application/json" } };\n'
        f'export default function () {{ http.post("{url}/v1/completions", body, params); }}\n'
    )
    return Launch([program, "run", "--quiet", "--no-usage-report", "--address", "", "load.js"])


def benchrun_on_both_cores(program: str, url: str, load: Load, folder: Path, threads: int) -> Launch:
    """It shares one of them with the referee."""
    launch = benchrun(program, url, load, folder)
    return Launch(["taskset", "-c", "0,1", *launch.command, "--threads", str(threads)], launch.timings)


CLIENTS: dict[str, Callable[[str, str, Load, Path], Launch]] = {
    "floor": floor,
    "benchrun": benchrun,
    "benchrun with expect": partial(benchrun, expect='expect = matches("^( the)+$")'),
    "benchrun with one thread": partial(benchrun_on_both_cores, threads=1),
    "benchrun with two threads": partial(benchrun_on_both_cores, threads=2),
    "vllm-bench": vllm_bench,
    "aiperf": aiperf,
    "guidellm": guidellm,
    "k6": k6,
}
