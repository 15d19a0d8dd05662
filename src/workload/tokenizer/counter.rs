//! Opens a target's tokenizer, and counts tokens with it or without one.

use std::path::Path;
use std::sync::Arc;

use super::estimate::estimate_tokens;
use super::hub::{self, FILE_NAME};
use super::hub_settings::HubSettings;
use super::model::Tokenizer;
use super::words::Words;

/// Counts with the tokenizer if there is one, and estimates otherwise.
#[derive(Clone)]
pub struct TokenCounter {
    pub tokenizer: Option<Arc<Tokenizer>>,
    pub words: Arc<Words>,
}

impl TokenCounter {
    pub fn estimating() -> Self {
        Self { tokenizer: None, words: Words::common() }
    }

    pub fn count(&self, text: &str) -> u32 {
        self.tokenizer.as_ref().map_or_else(|| estimate_tokens(text), |tokenizer| tokenizer.count(text))
    }

    pub fn special_tokens(&self) -> u32 {
        self.tokenizer.as_ref().map_or(0, |tokenizer| tokenizer.special_tokens())
    }
}

#[derive(Clone)]
pub struct OpenedTokenizer {
    pub counter: TokenCounter,
    pub warnings: Vec<String>,
}

/// `name` is a file, a folder or a hub name. With `is_offline`, a hub name that is not cached gives an estimate.
pub fn open_tokenizer(name: &str, is_offline: bool) -> Result<OpenedTokenizer, String> {
    let (path, mut warnings) = (Path::new(name), Vec::new());
    let tokenizer = if path.is_dir() {
        let file = Some(path.join(FILE_NAME)).filter(|file| file.exists());
        Tokenizer::read(&file.ok_or_else(|| format!("the folder has no `{FILE_NAME}`"))?)?
    } else if path.exists() {
        Tokenizer::read(path)?
    } else if hub::is_model_name(name) {
        let settings = HubSettings::from_environment();
        match hub::find_cached(&settings, name) {
            Some(file) => Tokenizer::read(&file)?,
            None if is_offline => return Ok(OpenedTokenizer { counter: TokenCounter::estimating(), warnings }),
            None => hub::download(&settings, name, &mut warnings)?,
        }
    } else {
        return Err("there is no such file or folder, and it is not a hub name such as `owner/model`".into());
    };
    let words = tokenizer.exact_words().unwrap_or_else(|| {
        warnings.push("too few words are one token in it, so generated prompts will not have the length asked".into());
        Words::common()
    });
    Ok(OpenedTokenizer { counter: TokenCounter { tokenizer: Some(Arc::new(tokenizer)), words }, warnings })
}
