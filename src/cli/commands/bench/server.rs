//! The flags that say which server to measure and what each request holds, as a `target` block.

use itertools::Itertools;
use url::Url;

use super::body::BodyFlags;
use super::proxy;
use crate::backend;
use crate::cli::exit::Error;
use crate::cli::select::name_and_value;
use crate::plan::{BackendTraits, Task};
use crate::syntax::writer::{Block, literal, map, quoted, seconds};
use crate::syntax::{Diagnostic, without_credentials};

const API_KEY: &str = "OPENAI_API_KEY";
const URL: &str = "BENCHRUN_URL";
const ENDPOINT: &str = "BENCHRUN_ENDPOINT";

/// vLLM's name for a backend, and benchrun's.
const RENAMED: &[(&str, &str)] = &[("vllm-chat", "openai-chat"), ("vllm-rerank", "rerank"), ("tensorrt-llm", "triton")];

const SIM: &str = "sim";
/// The backend that the simulator speaks by default.
const SIMULATED: &str = "openai-chat";

#[derive(clap::Args)]
#[command(next_help_heading = "Server")]
pub struct ServerFlags {
    /// The protocol: openai, openai-chat or any other of benchrun's; sim needs no server
    #[arg(long, alias = "endpoint-type", default_value = "openai")]
    pub backend: String,
    /// The server's URL, in place of --host and --port
    #[arg(long, alias = "url", value_name = "URL")]
    base_url: Option<String>,
    /// [default: 127.0.0.1]
    #[arg(long)]
    host: Option<String>,
    /// [default: 8000]
    #[arg(long)]
    port: Option<u16>,
    /// The path to post to [default: the backend's own]
    #[arg(long, value_name = "PATH")]
    endpoint: Option<String>,
    /// [default: the one that the server lists]
    #[arg(long)]
    pub model: Option<String>,
    /// The name to send, where it is not --model
    #[arg(long, value_name = "NAME")]
    served_model_name: Option<String>,
    /// Send each request to one of these adapters, at random
    #[arg(long, value_name = "NAME", num_args = 1..)]
    lora_modules: Vec<String>,
    /// A hub name, folder or tokenizer.json, for exact prompt lengths
    #[arg(long, value_name = "NAME")]
    tokenizer: Option<String>,
    /// Send these headers. The key comes from OPENAI_API_KEY
    #[arg(long, value_name = "KEY=VALUE", num_args = 1..)]
    header: Vec<String>,
    /// Accept any TLS certificate
    #[arg(long)]
    insecure: bool,
    /// Wait this long for the server to come up
    #[arg(long, value_name = "SECONDS")]
    ready_check_timeout_sec: Option<u32>,
    /// Start the server with this shell command, wait for it, and stop it at the end
    #[arg(long, value_name = "COMMAND")]
    pub launch: Option<String>,
    #[command(flatten)]
    body: BodyFlags,
}

/// How header values and the credentials of a URL get into the text.
#[derive(Clone, Copy, PartialEq)]
pub enum Secrets {
    /// As they are, for the compiler alone.
    Written,
    /// As variables, for text that is printed.
    Named,
}

struct Header {
    name: String,
    value: String,
    /// The environment variable that holds the value in printed text.
    variable: String,
}

impl ServerFlags {
    pub fn check(&self) -> Result<(), Error> {
        let is_chat = self.endpoint.as_ref().is_some_and(|path| path.ends_with("chat/completions"));
        let has_address = self.base_url.is_some() || self.host.is_some() || self.port.is_some();
        let problem = match self.protocol() {
            // The message does not quote the flag, because all of it may be secret.
            _ if self.header.iter().any(|header| name_and_value(header).is_err()) => "`--header` takes KEY=VALUE",
            SIM if has_address => {
                "`--backend sim` is its own server, so it takes no `--base-url`, `--host` or `--port`"
            }
            "openai" if is_chat => "this `--endpoint` is for chat, so it needs `--backend openai-chat`",
            _ if self.body.has_sampling() && self.traits().is_some_and(|traits| !traits.takes_openai_fields) => {
                "sampling flags are only for the `openai` backends; give this one its own fields with `--extra-body`"
            }
            _ => return Ok(()),
        };
        Err(Error::bad_input(problem))
    }

    pub fn target(&self, ignores_eos_by_default: bool, secrets: Secrets) -> Block {
        let text = |value: &str, variable: Option<String>| match variable.filter(|_| secrets == Secrets::Named) {
            Some(variable) => format!("env({})", quoted(&variable)),
            None => quoted(value),
        };
        let is_real = self.protocol() != SIM;
        let takes_key = is_real && self.traits().is_some_and(|traits| traits.takes_openai_fields);
        let has_key = takes_key && std::env::var(API_KEY).is_ok_and(|key| !key.trim().is_empty());
        let model = self.served_model_name.as_ref().or(self.model.as_ref()).filter(|_| self.lora_modules.is_empty());
        let is_strict = Url::parse(&self.url()).is_ok_and(|url| backend::refuses_unknown_fields(&url));
        let body = self.traits().map(|traits| self.body.fields(traits, is_strict)).unwrap_or_default();
        // Without the key, it is on for every backend that supports it.
        let ignore_eos = Some(self.body.ignore_eos).filter(|asked| *asked || !ignores_eos_by_default);
        let headers = self.headers().map(|header| (header.name, text(&header.value, Some(header.variable))));
        Block::new("target")
            .key("backend", quoted(self.protocol()))
            .optional("url", is_real.then(|| text(&self.url(), self.url_variable())))
            .optional("path", self.endpoint.as_ref().map(|path| text(path, self.endpoint_variable())))
            .optional("model", model.map(|name| quoted(name)))
            .optional("models", map(self.lora_modules.iter().counts().into_iter().sorted()))
            .optional("tokenizer", self.tokenizer.as_deref().map(quoted))
            .optional("api_key", has_key.then(|| format!("env({})", quoted(API_KEY))))
            .optional("headers", map(headers))
            .optional("body", map(body.iter().map(|(name, value)| (name, literal(value)))))
            .optional("ignore_eos", ignore_eos)
            .optional("proxy", self.proxy_variable().map(|variable| format!("env({})", quoted(&variable))))
            .optional("insecure", self.insecure.then_some(true))
            .optional(
                "ready_timeout",
                self.ready_check_timeout_sec.filter(|wait| *wait > 0).map(|wait| seconds(wait.into())),
            )
            .key("timeout", "6h")
            .key("stall_timeout", "10m")
    }

    /// Comments on what the text needs in order to run as the flags would.
    pub fn preface(&self) -> String {
        let needs = [
            self.url_variable().map(|variable| format!("Set {variable} to the server's URL.")),
            self.endpoint_variable().map(|variable| format!("Set {variable} to the endpoint.")),
            self.launch.as_ref().map(|_| "Run it with --launch, as a scenario file cannot start a server.".into()),
        ];
        let headers = self.headers().map(|header| format!("Set {} to that header's value.", header.variable));
        needs.into_iter().flatten().chain(headers).map(|need| format!("# {need}\n")).collect()
    }

    pub fn warnings(&self) -> Vec<Diagnostic> {
        let through_proxy = self.proxy_variable().map(|variable| {
            let warning =
                Diagnostic::warning(format!("requests go through the proxy in `{variable}`, which adds its delay"));
            warning.help("to reach the server directly, add its host to `no_proxy`")
        });
        self.traits().iter().flat_map(|traits| self.body.warnings(*traits)).chain(through_proxy).collect()
    }

    pub fn task(&self) -> Task {
        self.traits().map_or(Task::Text, |traits| traits.task)
    }

    /// The name for the `backend` key.
    fn protocol(&self) -> &str {
        self.traits().filter(|_| self.backend != SIM).map_or(&self.backend, |traits| traits.name)
    }

    /// `None` for an unknown backend, which the compiler then refuses.
    fn traits(&self) -> Option<BackendTraits> {
        let renamed = RENAMED.iter().chain([&(SIM, SIMULATED)]).find(|(given, _)| *given == self.backend);
        let name = renamed.map_or(self.backend.as_str(), |(_, ours)| ours);
        backend::catalog().into_iter().find(|traits| traits.name == name || traits.aliases.contains(&name))
    }

    fn proxy_variable(&self) -> Option<String> {
        proxy::variable(&Url::parse(&self.url()).ok()?)
    }

    fn url(&self) -> String {
        let (host, port) = (self.host.as_deref().unwrap_or("127.0.0.1"), self.port.unwrap_or(8000));
        match &self.base_url {
            Some(url) => url.clone(),
            None if host.parse::<std::net::Ipv6Addr>().is_ok() => format!("http://[{host}]:{port}"),
            None => format!("http://{host}:{port}"),
        }
    }

    fn url_variable(&self) -> Option<String> {
        (without_credentials(&self.url()) != self.url()).then(|| URL.into())
    }

    fn endpoint_variable(&self) -> Option<String> {
        self.endpoint.as_ref().filter(|path| path.contains('?')).map(|_| ENDPOINT.into())
    }

    /// A header that is given twice has its last value.
    fn headers(&self) -> impl Iterator<Item = Header> {
        let pairs: indexmap::IndexMap<_, _> = self.header.iter().flat_map(|header| name_and_value(header)).collect();
        pairs.into_iter().map(|(name, value)| {
            let word = name.to_ascii_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
            Header { name, value, variable: format!("BENCHRUN_HEADER_{word}") }
        })
    }
}
