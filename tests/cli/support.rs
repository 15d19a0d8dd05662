//! A scratch folder to run the program in, and what came of running it.

use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use serde_json::Value;
use tempfile::TempDir;

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

pub struct Project(TempDir);

impl Project {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn file(self, name: &str, contents: impl AsRef<[u8]>) -> Self {
        self.write(name, contents);
        self
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        let path = self.path(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, contents).unwrap();
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    pub fn json(&self, name: &str) -> Value {
        serde_json::from_str(&self.read(name)).unwrap()
    }

    pub fn json_lines(&self, name: &str) -> Vec<Value> {
        self.read(name).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// Changes the index line of a saved run's first scenario, and makes the run's checksums fit its files again.
    pub fn rewrite_run(&self, run: &str, change: impl FnOnce(&mut Value)) {
        let checksum = |text: &str| {
            let mut checksum = flate2::Crc::new();
            checksum.update(text.as_bytes());
            checksum.sum()
        };
        let mut lines = self.json_lines(&format!("{run}/run.jsonl"));
        change(&mut lines[1]);
        lines[1]["checksums"][0] = checksum(&self.read(&format!("{run}/requests.jsonl")).replace('\n', "")).into();
        let sealed = |mut line: Value| {
            line.as_object_mut().unwrap().shift_remove("checksum");
            let json = line.to_string();
            let fields = json.strip_suffix('}').unwrap();
            format!("{fields},\"checksum\":{}}}\n", checksum(fields))
        };
        self.write(&format!("{run}/run.jsonl"), lines.into_iter().map(sealed).collect::<String>());
    }

    /// The program with `arguments`, split as a shell would, and no setting of the machine that changes its output.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_benchrun"));
        command.args(shlex::split(arguments).unwrap()).current_dir(self.0.path());
        for variable in ["GITHUB_ACTIONS", "GITHUB_STEP_SUMMARY", "CLICOLOR_FORCE"] {
            command.env_remove(variable);
        }
        command
    }

    pub fn run(&self, arguments: &str) -> Finished {
        self.command(arguments).output().unwrap().into()
    }
}

#[derive(Debug)]
pub struct Finished {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Finished {
    fn from(output: Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self { code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }
}

impl Finished {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "\n{}{}", self.stdout, self.stderr);
        self
    }

    /// Asserts that `text` is in either stream.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(
            self.stdout.contains(text) || self.stderr.contains(text),
            "no `{text}` in\n{}{}",
            self.stdout,
            self.stderr
        );
        self
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error} in\n{}", self.stdout))
    }
}
