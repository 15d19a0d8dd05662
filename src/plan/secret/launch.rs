//! Finds the secrets of a `launch` command, which the server may repeat in its log.

use url::Url;

use super::address::Address;
use super::value::{Secret, is_secret_name};

/// How far to look into quoted words, as in `ssh host "sh -c 'serve --api-key KEY'"`.
const MAX_QUOTE_DEPTH: usize = 4;

/// The values whose flag or variable is named like a secret, and the credentials of URLs.
/// `environment` is the one that the server inherits.
pub fn launch_secrets(command: &str, environment: &[(String, String)]) -> Vec<Secret> {
    let mut found = Vec::new();
    search(command, MAX_QUOTE_DEPTH, &mut found);
    // In `--api-key $MINE`, the secret is the value of `MINE`.
    let is_referred_to = |name: &str| found.iter().any(|value| variables_in(value).any(|used| used == name));
    let inherited = environment.iter().filter(|(name, _)| is_secret_name(name) || is_referred_to(name));
    let inherited: Vec<_> = inherited.map(|(_, value)| Secret::new(value)).collect();
    found.into_iter().map(Secret::new).chain(inherited).collect()
}

fn search(command: &str, depth: usize, found: &mut Vec<String>) {
    let words = shlex::split(command).unwrap_or_else(|| command.split_whitespace().map(String::from).collect());
    let mut follows_secret_flag = false;
    for (index, word) in words.iter().enumerate() {
        let is_first_value = index > 0 && is_secret_flag(&words[index - 1]);
        // A flag may take several keys, and the first may itself start with one `-`.
        let ends_values = word.starts_with("--") || word.starts_with(['&', '|', ';', '<', '>']);
        follows_secret_flag &= !ends_values && (is_first_value || !word.starts_with('-'));
        if follows_secret_flag {
            found.push(word.trim_end_matches(';').to_owned());
        }
        follows_secret_flag = is_secret_flag(word) || (follows_secret_flag && !word.ends_with(';'));
        found.extend(named_values(word));
        found.extend(url_secrets(word));
        if depth > 0 && word.contains(char::is_whitespace) {
            search(word, depth - 1, found);
        }
    }
}

fn is_secret_flag(word: &str) -> bool {
    word.starts_with('-') && !word.contains(['=', ' ']) && is_secret_name(word)
}

/// The values in `--api-key=KEY`, `--env=HF_TOKEN=KEY`, `Authorization: Bearer KEY` and `{"api_key": "KEY"}`.
fn named_values(word: &str) -> impl Iterator<Item = String> {
    word.match_indices(['=', ':']).filter_map(|(position, _)| {
        let before = word[..position].trim_end_matches(['"', '\'', ' ']);
        let name = before.rsplit(|it: char| !it.is_ascii_alphanumeric() && !"-_".contains(it)).next()?;
        let after = word[position + 1..].trim_start();
        let value = match after.strip_prefix(['"', '\'']) {
            Some(quoted) => quoted.split(['"', '\'']).next()?,
            // After other words, it is part of a quoted command, whose own words are searched next.
            None if before.contains(' ') || after.contains(" -") => after.split(' ').next()?,
            None => after,
        };
        is_secret_name(name).then(|| value.trim_end_matches(';').to_owned())
    })
}

fn url_secrets(word: &str) -> Vec<String> {
    let Some((_, rest)) = word.split_once("://").filter(|_| !word.contains(' ')) else { return Vec::new() };
    Url::parse(&format!("http://{rest}")).map(|url| Address::new(url).secrets()).unwrap_or_default()
}

/// The names in `$NAME` and `${NAME}`.
fn variables_in(value: &str) -> impl Iterator<Item = &str> {
    let after_dollars = value.split('$').skip(1).map(|rest| rest.trim_start_matches('{'));
    after_dollars.filter_map(|rest| rest.split(|it: char| !it.is_ascii_alphanumeric() && it != '_').next())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(command: &str) -> Vec<String> {
        let environment = [("MINE", "hunter2"), ("HOME", "/home/ann")].map(|(name, value)| (name.into(), value.into()));
        launch_secrets(command, &environment).iter().map(|secret| secret.expose().to_owned()).collect()
    }

    #[test]
    fn a_secret_is_found_however_it_is_passed() {
        for command in [
            "serve --hf-token hunter2 --port 1",
            "serve --api-key=hunter2",
            "serve --api-key first hunter2",
            "serve --api-key 'hunter2'; sleep 1",
            "serve --api-key \"${MINE}\"",
            "HF_TOKEN=hunter2 serve",
            "export DB_PASSWORD='hunter2'; serve",
            "docker run -e HF_TOKEN=hunter2 --env=A=b image",
            "docker run --env=HF_TOKEN=hunter2 image",
            "ssh gpu \"sh -c 'serve --api-key hunter2'\"",
            "serve --config '{\"port\": 1, \"api_key\": \"hunter2\"}'",
            "serve --cache=redis://ann:hunter2@cache:6379",
            "serve --api-key hunter2 'unclosed",
        ] {
            assert!(found(command).contains(&"hunter2".to_owned()), "{command}: {:?}", found(command));
        }
    }

    #[test]
    fn other_arguments_are_not_secret() {
        let command = "serve org/model --tokenizer org/model --max-num-batched-tokens 8192 --dir $HOME";
        assert_eq!(found(command), [""; 0]);
        assert_eq!(found("serve --api-key k -tp 2 && echo stopped"), ["k"]);
    }

    #[test]
    fn an_inherited_variable_is_secret_by_its_name() {
        assert_eq!(launch_secrets("serve", &[("HF_TOKEN".into(), "hunter2".into())]), [Secret::new("hunter2")]);
    }
}
