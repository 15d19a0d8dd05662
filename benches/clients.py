"""How to ask each client for the same load, and how to read the TTFTs that it reports."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from harness import json_lines, read_json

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
class Launch:
    command: list[str]
    ttfts_ms: Callable[[], list[float]] = list


def floor(program: str, url: str, load: Load, folder: Path) -> Launch:
    flags = f"floor --port {url.rsplit(':', 1)[1]} --rate {load.rate} --requests {load.requests}"
    return Launch([program, *flags.split(), "--tokens", str(load.output_tokens)], lambda: read_json(folder / "stdout"))


def benchrun(program: str, url: str, load: Load, folder: Path) -> Launch:
    pace = f"rate = {load.rate}; arrival = even" if load.rate else f"concurrency = {load.concurrency}"
    (folder / "load.bench").write_text(
        f'scenario "overhead" {{\n  target {{ backend = "openai"; url = "{url}"; model = "referee" }}\n'
        f"  dataset synthetic {{ input_tokens = {load.input_tokens}; output_tokens = {load.output_tokens} }}\n"
        f"  stage load {{ {pace}; requests = {load.requests} }}\n}}\n"
    )
    return Launch(
        [program, "load.bench", "--out", "out"],
        lambda: [record["first_token_ms"] - record["sent_ms"] for record in json_lines(folder / "out/requests.jsonl")],
    )


def vllm_bench(program: str, url: str, load: Load, folder: Path) -> Launch:
    pace = f"--request-rate {load.rate} --burstiness 1e9" if load.rate else f"--max-concurrency {load.concurrency}"
    flags = (
        f"--backend openai --base-url {url} --model {TOKENIZER} --dataset-name random {pace} "
        f"--random-input-len {load.input_tokens} --random-output-len {load.output_tokens} "
        f"--num-prompts {load.requests} --disable-tqdm --save-result --save-detailed --result-filename out.json"
    )
    return Launch([program, *flags.split()], lambda: [1e3 * ttft for ttft in read_json(folder / "out.json")["ttfts"]])


def aiperf(program: str, url: str, load: Load, folder: Path) -> Launch:
    flags = (
        f"profile --model {TOKENIZER} --url {url} --endpoint-type completions --streaming --isl {load.input_tokens} "
        f"--osl {load.output_tokens} --request-rate {load.rate} --arrival-pattern constant --ui-type none "
        f"--request-count {load.requests} --no-gpu-telemetry --no-server-metrics --use-server-token-count "
        "--artifact-dir out"
    )

    def ttfts_ms() -> list[float]:
        metrics = [record["metrics"] for record in json_lines(folder / "out/profile_export.jsonl")]
        return [found["time_to_first_token"]["value"] for found in metrics if "time_to_first_token" in found]

    return Launch([program, *flags.split()], ttfts_ms)


def guidellm(program: str, url: str, load: Load, folder: Path) -> Launch:
    flags = (
        f"run --backend kind=openai_http,target={url},model={TOKENIZER},request_format=/v1/completions "
        f"--profile kind=constant,rate={load.rate} --constraint kind=max_requests,count={load.requests} "
        f"--data kind=synthetic_text,prompt_tokens={load.input_tokens},output_tokens={load.output_tokens} "
        "--disable-console --output kind=json,path=out.json"
    )

    def ttfts_ms() -> list[float]:
        requests = read_json(folder / "out.json")["benchmarks"][0]["requests"]["successful"]
        return [request["time_to_first_token_ms"] for request in requests]

    return Launch([program, *flags.split()], ttfts_ms)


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


CLIENTS: dict[str, Callable[[str, str, Load, Path], Launch]] = {
    "floor": floor,
    "benchrun": benchrun,
    "vllm-bench": vllm_bench,
    "aiperf": aiperf,
    "guidellm": guidellm,
    "k6": k6,
}
