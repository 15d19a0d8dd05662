//! vLLM's dataset flags, as a `dataset` block.

use clap::ValueEnum;

use super::parsers::{CountOrFile, RangeRatio, count_or_file, positive_count, range_ratio};
use crate::cli::exit::Error;
use crate::plan::Task;
use crate::syntax::Diagnostic;
use crate::syntax::writer::{Block, quoted};

#[derive(clap::Args)]
#[command(next_help_heading = "Prompts")]
pub struct Lengths {
    /// Tokens in a prompt; in serve it overrides the dataset's own flag [latency's default: 32]
    #[arg(long, value_name = "N", value_parser = positive_count())]
    pub input_len: Option<u32>,
    /// Tokens in a reply; in serve it overrides the dataset's own flag [latency's default: 128]
    #[arg(long, value_name = "N", value_parser = positive_count())]
    pub output_len: Option<u32>,
}

/// Which counts when both `--input-len` and a flag such as `--random-input-len` are given. vLLM's modes differ.
#[derive(Clone, Copy, PartialEq)]
pub enum Precedence {
    GeneralFlag,
    DatasetFlag,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Kind {
    Random,
    RandomRerank,
    Sharegpt,
    Sonnet,
    Custom,
    #[value(name = "prefix_repetition")]
    PrefixRepetition,
}

#[derive(clap::Args, Default)]
#[command(next_help_heading = "Prompts")]
pub struct PromptFlags {
    /// How many prompts to send; -1 is each row of a custom dataset once [default: 1000]
    #[arg(long, value_name = "N", value_parser = count_or_file, allow_negative_numbers = true)]
    pub num_prompts: Option<CountOrFile>,
    /// [default: sharegpt with --dataset-path, else random]
    #[arg(long, value_name = "NAME")]
    dataset_name: Option<Kind>,
    /// The file of a sharegpt, sonnet or custom dataset
    #[arg(long, alias = "dataset", value_name = "FILE")]
    dataset_path: Option<String>,
    /// Send a file's rows in their order
    #[arg(long)]
    disable_shuffle: bool,
    /// [default: 1024]
    #[arg(long, value_name = "N", value_parser = positive_count())]
    random_input_len: Option<u32>,
    /// [default: 128]
    #[arg(long, value_name = "N", value_parser = positive_count())]
    random_output_len: Option<u32>,
    /// Draw lengths from len × (1 - R) to len × (1 + R); or {"input": R, "output": R} [default: 0]
    #[arg(long, value_name = "R", value_parser = range_ratio)]
    random_range_ratio: Option<RangeRatio>,
    /// Tokens that all prompts share, on top of their length [default: 0]
    #[arg(long, alias = "prefix-len", value_name = "N")]
    random_prefix_len: Option<u32>,
    /// Texts in an embedding or rerank request [default: 1]
    #[arg(long, value_name = "N", value_parser = positive_count())]
    random_batch_size: Option<u32>,
    /// [default: the length of the recorded reply]
    #[arg(long, value_name = "N", value_parser = positive_count())]
    sharegpt_output_len: Option<u32>,
    /// [default: 550]
    #[arg(long, value_name = "N", value_parser = positive_count())]
    sonnet_input_len: Option<u32>,
    /// [default: 150]
    #[arg(long, value_name = "N", value_parser = positive_count())]
    sonnet_output_len: Option<u32>,
    /// [default: 200]
    #[arg(long, value_name = "N")]
    sonnet_prefix_len: Option<u32>,
    /// -1 is each row's own `output_tokens` [default: 256]
    #[arg(long, value_name = "N", value_parser = count_or_file, allow_negative_numbers = true)]
    custom_output_len: Option<CountOrFile>,
    /// [default: 256]
    #[arg(long, value_name = "N", value_parser = positive_count())]
    prefix_repetition_prefix_len: Option<u32>,
    /// [default: 256]
    #[arg(long, value_name = "N", value_parser = positive_count())]
    prefix_repetition_suffix_len: Option<u32>,
    /// [default: 10]
    #[arg(long, value_name = "N", value_parser = positive_count())]
    prefix_repetition_num_prefixes: Option<u32>,
    /// [default: 128]
    #[arg(long, value_name = "N", value_parser = positive_count())]
    prefix_repetition_output_len: Option<u32>,
}

impl Precedence {
    fn choose<T>(self, general: Option<T>, of_dataset: Option<T>) -> Option<T> {
        if self == Self::GeneralFlag { general.or(of_dataset) } else { of_dataset.or(general) }
    }
}

impl Kind {
    fn name(self) -> String {
        self.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
    }

    fn has_file(self) -> bool {
        matches!(self, Self::Sharegpt | Self::Sonnet | Self::Custom)
    }
}

impl PromptFlags {
    /// How many requests carry the prompts. For `--num-prompts -1` it is 1 until the rows are counted.
    pub fn requests(&self) -> u32 {
        self.prompts().div_ceil(self.batch_size())
    }

    fn prompts(&self) -> u32 {
        match self.num_prompts {
            Some(CountOrFile::Count(prompts)) => prompts,
            Some(CountOrFile::FromFile) => 1,
            None => 1000,
        }
    }

    fn batch_size(&self) -> u32 {
        self.random_batch_size.filter(|_| self.is_random()).unwrap_or(1).min(self.prompts())
    }

    pub fn is_random(&self) -> bool {
        matches!(self.kind(), Kind::Random | Kind::RandomRerank)
    }

    fn kind(&self) -> Kind {
        self.dataset_name.unwrap_or(if self.dataset_path.is_some() { Kind::Sharegpt } else { Kind::Random })
    }

    pub fn dataset(&self, lengths: &Lengths, precedence: Precedence, task: Task) -> Result<Block, Error> {
        let (kind, name) = (self.kind(), self.kind().name());
        if kind.has_file() != self.dataset_path.is_some() {
            let verb = if kind.has_file() { "needs a" } else { "takes no" };
            return Err(Error::bad_input(format!("`--dataset-name {name}` {verb} `--dataset-path`")));
        }
        if self.num_prompts == Some(CountOrFile::FromFile) && kind != Kind::Custom {
            return Err(Error::bad_input("`--num-prompts -1` is only for `--dataset-name custom`"));
        }
        let input = |own: Option<u32>, default| precedence.choose(lengths.input_len, own).unwrap_or(default);
        let output = |own: Option<u32>, default| precedence.choose(lengths.output_len, own).unwrap_or(default);
        let of_file = |kind: &str| {
            Block::new(format!("dataset {kind}"))
                .optional("path", self.dataset_path.as_deref().map(quoted))
                .optional("shuffle", self.disable_shuffle.then_some(false))
        };
        Ok(match kind {
            Kind::Random | Kind::RandomRerank => {
                self.random(input(self.random_input_len, 1024), output(self.random_output_len, 128), task)?
            }
            Kind::Sharegpt => of_file("sharegpt")
                .key("max_input_tokens", 1024)
                .key("max_total_tokens", 2048)
                .optional("output_tokens", lengths.output_len.or(self.sharegpt_output_len)),
            Kind::Sonnet => of_file("sonnet")
                .key("input_tokens", input(self.sonnet_input_len, 550))
                .key("output_tokens", output(self.sonnet_output_len, 150))
                .key("prefix_tokens", self.sonnet_prefix_len.unwrap_or(200)),
            Kind::Custom => match precedence.choose(lengths.output_len.map(CountOrFile::Count), self.custom_output_len)
            {
                Some(CountOrFile::FromFile) => of_file("file"),
                Some(CountOrFile::Count(tokens)) => of_file("file").key("output_tokens", tokens),
                None => of_file("file").key("output_tokens", 256),
            },
            Kind::PrefixRepetition => {
                let prefix = self.prefix_repetition_prefix_len.unwrap_or(256);
                Block::new("dataset synthetic")
                    .key("input_tokens", prefix + self.prefix_repetition_suffix_len.unwrap_or(256))
                    .key("output_tokens", output(self.prefix_repetition_output_len, 128))
                    .key("prefix_tokens", prefix)
                    .key("prefixes", self.prefix_repetition_num_prefixes.unwrap_or(10))
            }
        })
    }

    fn random(&self, input: u32, output: u32, task: Task) -> Result<Block, Error> {
        let (ratio, batch) = (self.random_range_ratio.unwrap_or_default(), self.batch_size());
        let prefix = self.random_prefix_len.filter(|_| self.kind() == Kind::Random).unwrap_or(0);
        let (mut query, mut input, mut texts) = (None, input, batch);
        if task == Task::Rerank && self.kind() == Kind::Random && batch > 1 {
            // vLLM takes the first text of such a batch as the query.
            texts -= 1;
        } else if task == Task::Rerank {
            // The length is that of a pair: the query, one token between, and a document.
            if input < 4 {
                return Err(Error::bad_input(format!("a query and a document need 4 tokens or more, and not {input}")));
            }
            (query, input) = (Some(input / 2 - 1), input.div_ceil(2));
        }
        Ok(Block::new("dataset synthetic")
            .optional("query_tokens", query.map(|tokens| spread(tokens, ratio.input, 0)))
            .key("input_tokens", spread(input, ratio.input, prefix))
            .key("output_tokens", spread(output, ratio.output, 0))
            .optional("prefix_tokens", Some(prefix).filter(|tokens| *tokens > 0))
            .optional("batch", Some(texts).filter(|texts| *texts > 1)))
    }

    pub fn warnings(&self, lengths: &Lengths) -> Vec<Diagnostic> {
        let (prompts, batch) = (self.prompts(), self.batch_size());
        let last_batch = (!prompts.is_multiple_of(batch)).then(|| {
            let sent = u64::from(self.requests()) * u64::from(batch);
            Diagnostic::warning(format!("every batch is full, so {sent} prompts are sent and not {prompts}"))
        });
        self.unused_flag_warnings(lengths).into_iter().chain(last_batch).collect()
    }

    /// A warning for each flag of a dataset that is not in use. vLLM ignores these, so they are not an error.
    fn unused_flag_warnings(&self, lengths: &Lengths) -> Vec<Diagnostic> {
        use Kind::*;
        let flags: [(&str, bool, &[Kind]); _] = [
            ("input-len", lengths.input_len.is_some(), &[Random, RandomRerank, Sonnet]),
            ("random-input-len", self.random_input_len.is_some(), &[Random, RandomRerank]),
            ("random-output-len", self.random_output_len.is_some(), &[Random, RandomRerank]),
            ("random-range-ratio", self.random_range_ratio.is_some(), &[Random, RandomRerank]),
            ("random-prefix-len", self.random_prefix_len.is_some(), &[Random]),
            ("random-batch-size", self.random_batch_size.is_some(), &[Random, RandomRerank]),
            ("sharegpt-output-len", self.sharegpt_output_len.is_some(), &[Sharegpt]),
            ("sonnet-input-len", self.sonnet_input_len.is_some(), &[Sonnet]),
            ("sonnet-output-len", self.sonnet_output_len.is_some(), &[Sonnet]),
            ("sonnet-prefix-len", self.sonnet_prefix_len.is_some(), &[Sonnet]),
            ("custom-output-len", self.custom_output_len.is_some(), &[Custom]),
            ("prefix-repetition-prefix-len", self.prefix_repetition_prefix_len.is_some(), &[PrefixRepetition]),
            ("prefix-repetition-suffix-len", self.prefix_repetition_suffix_len.is_some(), &[PrefixRepetition]),
            ("prefix-repetition-num-prefixes", self.prefix_repetition_num_prefixes.is_some(), &[PrefixRepetition]),
            ("prefix-repetition-output-len", self.prefix_repetition_output_len.is_some(), &[PrefixRepetition]),
        ];
        let unused = flags.iter().filter(|(_, given, kinds)| *given && !kinds.contains(&self.kind()));
        let dataset = self.kind().name();
        unused
            .map(|(flag, ..)| Diagnostic::warning(format!("`--{flag}` has no effect on the `{dataset}` dataset")))
            .collect()
    }
}

/// 100 tokens at a ratio of 0.25, after a prefix of 10, are `uniform(85, 135)`.
fn spread(tokens: u32, ratio: f64, prefix: u32) -> String {
    let (tokens, prefix) = (f64::from(tokens), f64::from(prefix));
    let (low, high) = ((tokens * (1.0 - ratio)).floor().max(1.0) + prefix, (tokens * (1.0 + ratio)).ceil() + prefix);
    if low == high { low.to_string() } else { format!("uniform({low}, {high})") }
}
