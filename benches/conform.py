#!/usr/bin/env python3
"""Runs benchrun against each quirk of the referee, and compares its outcome, figures and exit code with the truth.

Usage: conform.py [PROGRAM]. It exits with 0 when every quirk is handled rightly.
"""

import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import harness

REQUESTS, TOKENS = 8, 21
# Far above a busy machine's noise, and far below the 200 ms that the smallest misreading would add.
TOLERANCE_MS = 60
SUCCEED = "plain role-first reasoning tool-calls batched comments crlf no-space split no-usage no-done late-usage close"
FAIL = {
    "error-event": "server_error",
    "cut": "disconnected",
    "clean-cut": "disconnected",
    "stall": "timeout",
    "empty": "empty",
    "html": "bad_response",
    "http-429": "http_429",
    "http-500": "http_5xx",
}


def run(program: str, url: str) -> tuple[int, dict[str, Any]]:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "quirk.bench").write_text(
            f'scenario "quirk" {{\n  target {{ url = "{url}"; stall_timeout = 1s }}\n'
            f"  dataset synthetic {{ input_tokens = 32; output_tokens = {TOKENS} }}\n"
            f"  stage load {{ rate = 20; requests = {REQUESTS}; arrival = even }}\n  assert ttft.median < 5s\n}}\n"
        )
        done = subprocess.run([program, "quirk.bench", "--out", "out"], cwd=folder, capture_output=True, timeout=60)
        return done.returncode, harness.read_json(Path(folder, "out/results.json"))["scenarios"][0]["metrics"]


def faults(program: str, quirk: str) -> list[str]:
    with harness.referee("--quirk", quirk, "--ttft-ms", 200, "--itl-ms", 20) as url:
        code, metrics = run(program, url)
        served = harness.truth(url)

    def median(name: str) -> float | None:
        return metrics[name] and float(metrics[name]["median"])

    def near(name: str, key: str) -> bool:
        reported = median(name)
        return bool(reported and abs(reported - statistics.median(request[key] for request in served)) < TOLERANCE_MS)

    checks: dict[str, bool] = {"requests": metrics["requests"] == REQUESTS}
    if quirk in FAIL:
        checks["exit code"] = code == 1
        checks["kind of error"] = metrics["errors_by_kind"] == {FAIL[quirk]: REQUESTS}
        checks["no TTFT"] = median("ttft_ms") is None
    else:
        streamed = quirk != "whole"
        checks["exit code"] = code == (0 if streamed else 1)
        checks["no errors"] = metrics["errors"] == 0
        checks["output tokens"] = median("output_tokens") == TOKENS
        checks["latency"] = near("latency_ms", "last_token_ms")
        checks["TTFT"] = near("ttft_ms", "ttft_ms") if streamed else median("ttft_ms") is None
    return [name for name, holds in checks.items() if not holds]


def main() -> None:
    program = str(Path(sys.argv[1]).resolve()) if sys.argv[1:] else harness.build_benchrun()
    quirks = [*SUCCEED.split(), "whole", *FAIL]
    wrong = {quirk: found for quirk in quirks if (found := faults(program, quirk))}
    for quirk, found in wrong.items():
        print(f"{quirk}: wrong {', '.join(found)}")
    print(f"{len(quirks) - len(wrong)} of {len(quirks)} quirks right")
    sys.exit(bool(wrong))


if __name__ == "__main__":
    main()
