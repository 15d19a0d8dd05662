//! The flags of `vllm bench` that benchrun does not have, and what to do in their place.

use clap::{Arg, ArgAction, ArgMatches, Command};

use crate::cli::exit::Error;
use crate::syntax::Diagnostic;

/// Flags, and the help for each of them.
const REFUSED: &[(&str, &str)] = &[
    (
        "tensor-parallel-size pipeline-parallel-size data-parallel-size enable-expert-parallel dtype kv-cache-dtype \
         quantization max-model-len max-num-seqs max-num-batched-tokens gpu-memory-utilization enforce-eager \
         load-format download-dir revision block-size swap-space device enable-prefix-caching no-enable-prefix-caching \
         enable-chunked-prefill no-enable-chunked-prefill speculative-config compilation-config async-engine \
         distributed-executor-backend disable-frontend-multiprocessing enable-lora lora-path max-loras max-lora-rank \
         hf-max-batch-size hf-enable-torch-compile prequeue-requests disable-detokenize",
        "it sets up the engine, so give it to the server: `--launch \"vllm serve MODEL ...\"`",
    ),
    ("use-beam-search best-of", "benchrun measures one sequence a request"),
    ("profile", "call the server's `/start_profile` and `/stop_profile` around the run"),
    ("plot-timeline plot-dataset-stats timeline-itl-thresholds", "each run's `report.html` has charts"),
    (
        "self-timed no-self-timed timed-trace-chunk-hash-size timed-trace-sec-multiplier",
        "write a scenario with a `trace` dataset and `replay = 1`",
    ),
    (
        "hf-subset hf-split hf-name hf-output-len no-stream spec-bench-output-len spec-bench-category \
         blazedit-min-distance blazedit-max-distance",
        "save the rows as JSONL or Parquet, and use `--dataset-name custom --dataset-path FILE`",
    ),
    (
        "random-mm-base-items-per-request random-mm-num-mm-items-range-ratio random-mm-limit-mm-per-prompt \
         random-mm-bucket-config enable-multimodal-chat",
        "write a scenario whose `synthetic` dataset has `images`; `--emit` gives a start",
    ),
    ("no-oversample", "rows are reused under a new salt when they run out; lower `--num-prompts` to avoid it"),
    ("chat-template-kwargs", "only the server applies a template, so send `chat_template_kwargs` in `--extra-body`"),
    ("no-reranker", "use `--backend openai-embeddings --random-batch-size N`"),
    ("lora-assignment", "each request draws one of `--lora-modules` at random"),
    ("request-id-prefix", "benchrun sends no request ids; `--header` adds a fixed header"),
    ("probe-request-rate", "write a scenario with a `mix` dataset, and assert on `dataset(\"NAME\").`"),
];

/// These turn off something that benchrun never does.
const WITHOUT_EFFECT: &[&str] =
    &["disable-tqdm", "trust-remote-code", "skip-tokenizer-init", "skip-chat-template", "custom-skip-chat-template"];

/// Those of the refused flags that were given.
pub struct Unsupported(Vec<(&'static str, &'static str)>);

fn refused() -> impl Iterator<Item = (&'static str, &'static str)> {
    REFUSED.iter().flat_map(|(flags, help)| flags.split_whitespace().map(move |flag| (flag, *help)))
}

impl Unsupported {
    pub fn check(&self) -> Result<(), Error> {
        let refusal =
            |(flag, help): &(&str, &str)| Diagnostic::error(format!("vLLM's `--{flag}` is not supported")).help(*help);
        if self.0.is_empty() { Ok(()) } else { Err(self.0.iter().map(refusal).collect::<Vec<_>>().into()) }
    }
}

impl clap::FromArgMatches for Unsupported {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        Ok(Self(refused().filter(|(flag, _)| matches.contains_id(flag)).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|given| *self = given)
    }
}

impl clap::Args for Unsupported {
    fn augment_args(command: Command) -> Command {
        let hidden = |flag: &'static str| Arg::new(flag).long(flag).hide(true);
        command
            .args(refused().map(|(flag, _)| hidden(flag).num_args(0..).allow_negative_numbers(true)))
            .args(WITHOUT_EFFECT.iter().map(|flag| hidden(flag).action(ArgAction::SetTrue)))
            .arg(hidden("tokenizer-mode").value_parser(["auto", "hf", "slow"]))
            .arg(hidden("n").value_parser(one_sequence))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

fn one_sequence(text: &str) -> Result<(), &'static str> {
    if text == "1" { Ok(()) } else { Err("only 1 is supported, as benchrun measures one sequence a request") }
}
