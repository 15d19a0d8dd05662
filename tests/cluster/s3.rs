//! MinIO on loopback, which stops when it is dropped.

use std::process::Command;

use crate::process::{Process, free_port, program, spawn, wait_for};
use crate::support::{Finished, Project};

pub const SECRET_KEY: &str = "a-secret-of-this-test";

/// It has one bucket, `benchmarks`.
pub struct S3 {
    pub port: u16,
    _server: Process,
}

impl S3 {
    pub fn start(project: &Project) -> Self {
        let (port, console) = (free_port(), free_port());
        std::fs::create_dir_all(project.path("minio/benchmarks")).unwrap();
        let arguments = format!("server minio --address 127.0.0.1:{port} --console-address 127.0.0.1:{console}");
        let mut command = program(project, "minio", &arguments);
        command.envs([("MINIO_ROOT_USER", "tester"), ("MINIO_ROOT_PASSWORD", SECRET_KEY)]);
        command.envs(["MINIO_UPDATE", "MINIO_BROWSER", "MINIO_CALLHOME_ENABLE"].map(|name| (name, "off")));
        let server = spawn(project, "minio.log", &mut command);
        wait_for("MinIO", || project.read("minio.log").contains("API:").then_some(()));
        Self { port, _server: server }
    }

    /// With an endpoint and static credentials, nothing asks a cloud's metadata address.
    pub fn variables(&self) -> Vec<(&'static str, String)> {
        vec![
            ("AWS_ENDPOINT", format!("http://127.0.0.1:{}", self.port)),
            ("AWS_ACCESS_KEY_ID", "tester".into()),
            ("AWS_SECRET_ACCESS_KEY", SECRET_KEY.into()),
        ]
    }

    pub fn command(&self, project: &Project, arguments: &str) -> Command {
        let mut command = project.command(arguments);
        command.env_clear().envs(self.variables()).env("TMPDIR", project.path(""));
        command
    }

    pub fn run(&self, project: &Project, arguments: &str) -> Finished {
        self.command(project, arguments).output().unwrap().into()
    }
}
