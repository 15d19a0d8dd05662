"""A scratch folder with the built program on PATH, a simulator to aim it at, and the blocks of the docs."""

import os
import re
import subprocess
import tempfile
import unittest
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
PROGRAM = Path(os.environ.get("BENCHRUN", REPOSITORY / "target/debug/benchrun")).resolve()


def blocks(page: str, language: str) -> list[str]:
    text = (REPOSITORY / "docs" / page).read_text()
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


class Case(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def simulator(self, *flags: str) -> str:
        """Starts one for the rest of the test, and gives its URL."""
        server = self.enterContext(
            subprocess.Popen([PROGRAM, "sim", "--port", "0", *flags], stdout=subprocess.PIPE, text=True)
        )
        self.addCleanup(server.terminate)
        assert server.stdout
        return server.stdout.readline().strip()

    def shell(self, script: str, folder: Path | None = None, **variables: str) -> tuple[int, str]:
        """Runs a script as a CI runner does, and gives its exit code and all that it printed."""
        path = f"{PROGRAM.parent}{os.pathsep}{os.environ['PATH']}"
        finished = subprocess.run(
            ["bash", "-e", "-o", "pipefail", "-c", script],
            cwd=folder or self.folder,
            env={"PATH": path, "HOME": str(self.folder), **variables},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )
        return finished.returncode, finished.stdout

    def expect(self, finished: tuple[int, str], code: int, text: str = "") -> None:
        self.assertEqual(finished[0], code, finished[1])
        self.assertIn(text, finished[1])
