"""The Action and the recipes of docs/ci.md. Their shell steps run as written, and a folder stands for the cache."""

import json
import re
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

import yaml
from support import PROGRAM, REPOSITORY, Case, blocks

WORKFLOW, GITLAB, PRE_COMMIT = blocks("ci.md", "yaml")
ACTION = yaml.safe_load((REPOSITORY / "action.yml").read_text())
CONFIG = '[target.staging]\nurl = "${LLM_URL}"\napi_key = "${LLM_KEY}"\n'
# The slow server takes ten times as long, so a busy machine changes no verdict.
NIGHTLY = """scenario "nightly" {
  tags = ["nightly"]
  dataset synthetic { input_tokens = 8; output_tokens = 10 }
  stage load { concurrency = 2; requests = 4 }
  assert latency.median <= 3 * baseline.latency.median
}
"""

# The event, the server's URL, and `start`, `accept` or nothing.
Job = Callable[[str, str, str], tuple[int, str]]


class Recipes(Case):
    def setUp(self) -> None:
        super().setUp()
        self.cache = self.folder / "cache"

    def checkout(self) -> Path:
        workspace = Path(tempfile.mkdtemp(dir=self.folder))
        (workspace / "scenarios").mkdir()
        (workspace / "scenarios/benchrun.toml").write_text(CONFIG)
        (workspace / "scenarios/nightly.bench").write_text(NIGHTLY)
        return workspace

    def restore(self, folder: Path) -> None:
        if self.cache.exists():
            shutil.copytree(self.cache, folder)

    def save(self, folder: Path) -> None:
        if folder.exists():
            shutil.rmtree(self.cache, ignore_errors=True)
            shutil.copytree(folder, self.cache)

    def recorded_runs(self) -> int:
        return len(list(self.cache.glob("runs/*")))

    def github(self, event: str, url: str, step: str = "", **more_inputs: str) -> tuple[int, str]:
        """Runs the workflow's step, and adds the job's summary to what it printed."""
        workspace = self.checkout()
        context = {
            "vars.LLM_URL": url,
            "secrets.LLM_KEY": "a-key-for-tests",
            "inputs.start-history": "true" if step == "start" else "",
            "inputs.accept": "true" if step == "accept" else "",
            "github.event.repository.default_branch": "main",
        }

        def filled(values: dict[str, str]) -> dict[str, str]:
            fill = re.compile(r"\$\{\{ (\S+) \}\}")
            return {name: fill.sub(lambda found: context.get(found[1], ""), text) for name, text in values.items()}

        def holds(term: str) -> bool:
            name, _, value = term.partition(" == ")
            return term == "always()" or context.get(name, "") == value.strip("'")

        used = yaml.safe_load(WORKFLOW)["jobs"]["gate"]["steps"][-1]
        self.assertLessEqual(set(used["with"]), set(ACTION["inputs"]))
        inputs = {name: about.get("default", "") for name, about in ACTION["inputs"].items()}
        context |= {f"inputs.{name}": value for name, value in (inputs | filled(used["with"]) | more_inputs).items()}
        outputs, summary = workspace / "outputs", workspace / "summary"
        variables = filled(used["env"]) | {
            "GITHUB_ACTION_PATH": str(REPOSITORY),
            "GITHUB_EVENT_NAME": {"manual": "workflow_dispatch", "change": "pull_request"}.get(event, event),
            "GITHUB_REF": "refs/pull/1/merge" if event == "change" else "refs/heads/main",
            "GITHUB_SHA": "4f2a91c",
            "GITHUB_OUTPUT": str(outputs),
            "GITHUB_STEP_SUMMARY": str(summary),
        }
        code, printed = 0, ""
        for each in ACTION["runs"]["steps"]:
            terms = each["if"].split(" && ") if "if" in each else []
            if not all(map(holds, terms)) or (code != 0 and "always()" not in terms):
                continue
            if "run" in each:
                self.assertNotIn("${{", each["run"])
                outputs.write_text("")
                code, text = self.shell(each["run"], workspace, **variables, **filled(each.get("env", {})))
                printed += text
                for name, _, value in (line.partition("=") for line in outputs.read_text().splitlines()):
                    context[f"steps.{each['id']}.outputs.{name}"] = value
            elif "cache/restore" in each["uses"]:
                self.restore(workspace / each["with"]["path"])
            elif "cache/save" in each["uses"]:
                self.save(workspace / each["with"]["path"])
        self.assertEqual(context["steps.gate.outputs.exit-code"], str(code))
        return code, f"{printed}summary: {summary.read_text()}"

    def gitlab(self, event: str, url: str, step: str = "") -> tuple[int, str]:
        workspace, job = self.checkout(), yaml.safe_load(GITLAB)["performance"]
        cache, rule = job["cache"], job["rules"][0 if event == "change" else 1]
        self.assertEqual((cache["unprotect"], cache["when"]), (True, "always"))
        source = {"manual": "web", "change": "merge_request_event"}.get(event, event)
        variables = {"CI_PIPELINE_SOURCE": source, "CI_COMMIT_SHA": "4f2a91c", "LLM_URL": url, "LLM_KEY": "a-test-key"}
        self.restore(workspace / cache["paths"][0])
        finished = self.shell("\n".join(job["script"]), workspace, HISTORY_STEP=step, **variables, **rule["variables"])
        if rule["variables"][cache["policy"].lstrip("$")] == "pull-push":
            self.save(workspace / cache["paths"][0])
        return finished

    def nights(self, job: Job, missing: int) -> None:
        usual, slow = self.simulator("--step-time", "20ms"), self.simulator("--step-time", "200ms")
        self.expect(job("change", usual, ""), missing, "no history")
        self.assertNotEqual(job("change", usual, "start")[0], 0)
        self.assertNotEqual(job("schedule", usual, "start")[0], 0)
        self.expect(job("manual", usual, "start"), 0, "joins the reference")
        self.expect(job("schedule", usual, ""), 0, "has 2 of 10 runs")
        self.expect(job("change", usual, ""), 0, "1 passed")
        self.expect(job("change", slow, ""), 1, "assertion failed")
        self.assertEqual(self.recorded_runs(), 2)
        self.expect(job("schedule", slow, ""), 1, "stays out of the reference")
        self.expect(job("manual", slow, "accept"), 0, "the new normal")
        shutil.rmtree(self.cache)
        self.expect(job("schedule", usual, ""), missing, "no history")
        self.assertEqual(self.recorded_runs(), 0)

    def test_the_action_through_a_first_night_a_regression_and_a_lost_history(self) -> None:
        self.nights(self.github, missing=3)

    def test_the_gitlab_job_through_a_first_night_a_regression_and_a_lost_history(self) -> None:
        self.nights(self.gitlab, missing=2)

    def test_an_input_of_the_action_stays_text(self) -> None:
        marker = self.folder / "marker"
        text = f"a b'\"; touch {marker}; $(touch {marker}) `touch {marker}` *"
        url, history = self.simulator(), self.folder / "kept $(history)"
        finished = self.github("manual", url, "start", args=f"\n--label=note={text}\n", history=str(history))
        self.expect(finished, 0, "nightly")
        run = json.loads(next(history.glob("runs/*")).read_text().splitlines()[0])
        self.assertEqual(run["labels"]["note"], text)
        for name in ["path", "target", "tag"]:
            self.expect(self.github("manual", url, "start", **{name: text}), 2, "gave no results")
        self.assertFalse(marker.exists())

    def test_the_action_installs_the_archive_of_its_release(self) -> None:
        release = self.folder / "owner/benchrun/releases/download/v1.2.3"
        self.expect(
            self.shell(f'"{REPOSITORY}/deploy/archive" "{PROGRAM}" "$(uname -m)-unknown-linux-gnu" {release}'), 0
        )
        variables = {
            "PATH": "/usr/bin:/bin",
            "GITHUB_SERVER_URL": self.folder.as_uri(),
            "GITHUB_PATH": str(self.folder / "path"),
            "RUNNER_TEMP": str(self.folder),
            "ACTION_REPOSITORY": "owner/benchrun",
            "ACTION_REF": "v1.2.3",
        }
        install = f'"{REPOSITORY}/deploy/action/install"'
        self.expect(self.shell(f'{install} && "$(cat path)/benchrun" --version', None, **variables), 0, "benchrun ")
        self.assertTrue((self.folder / "benchrun/share/man/man1/benchrun-init.1").exists())
        next(release.glob("*.tar.gz")).write_text("damaged")
        self.expect(self.shell(install, None, **variables), 1, "FAILED")

    def test_actionlint_accepts_the_workflows(self) -> None:
        # As a local action, it has its inputs checked too.
        (self.folder / ".github/workflows").mkdir(parents=True)
        (self.folder / ".github/workflows/recipe.yml").write_text(WORKFLOW.replace("OWNER/benchrun@TAG", "./"))
        shutil.copy(REPOSITORY / ".github/workflows/release.yml", self.folder / ".github/workflows")
        shutil.copy(REPOSITORY / "action.yml", self.folder)
        self.expect(self.shell("""git init --quiet && actionlint -ignore 'key "queue"'"""), 0)
        self.expect(self.shell("shellcheck deploy/archive deploy/action/*", REPOSITORY), 0)

    def test_pre_commit_runs_the_hooks_from_a_clone(self) -> None:
        hooks, workspace = self.folder / "hooks", self.checkout()
        hooks.mkdir()
        shutil.copy(REPOSITORY / ".pre-commit-hooks.yaml", hooks)
        commit = "git init --quiet && git add . && git -c user.name=test -c user.email=test@example.test commit -m test"
        self.expect(self.shell(f"{commit} && git tag TAG", hooks), 0)
        config = PRE_COMMIT.replace("https://github.com/OWNER/benchrun", str(hooks))
        (workspace / ".pre-commit-config.yaml").write_text(config)
        (workspace / "scenarios/nightly.bench").write_text(NIGHTLY.replace("  ", ""))
        run = "pre-commit run --all-files"
        self.expect(self.shell(f"{commit} && {run}", workspace), 1, "files were modified")
        self.expect(self.shell(run, workspace), 0)
        (workspace / "scenarios/nightly.bench").write_text(NIGHTLY.replace("3 * baseline", "3 * basline"))
        self.expect(self.shell(run, workspace), 1, "basline")
