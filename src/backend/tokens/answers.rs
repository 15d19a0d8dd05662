//! Puts each choice's answer and tool calls together from a reply's events, for `expect`.

use serde::de::IgnoredAny;

use super::think_tags;
use crate::backend::json::Text;
use crate::workload::{Answer, Call};

#[derive(Default)]
pub struct Answers {
    /// By index. `None` for a choice that has not been seen.
    choices: Vec<Option<Choice>>,
    selected: usize,
    /// The server's number for the call that is reported next, if it gives one.
    pub call_index: Option<u32>,
    pub held_bytes: usize,
}

#[derive(Clone, Default)]
struct Choice {
    text: String,
    calls: Vec<(Option<u32>, Call)>,
}

impl Answers {
    pub fn select_choice(&mut self, index: u16) {
        self.selected = index.into();
        self.choice();
    }

    pub fn add_text(&mut self, text: Text) {
        self.held_bytes += text.0.len();
        self.choice().text.extend(text);
    }

    /// A name begins a call. But some servers repeat it with each piece of the arguments.
    pub fn add_name(&mut self, name: Text) {
        let (name, index): (String, _) = (name.collect(), self.call_index);
        let is_open =
            |call: &mut Call| call.name == name && serde_json::from_str::<IgnoredAny>(&call.arguments).is_err();
        if index.is_none() || !self.call().is_some_and(is_open) {
            self.held_bytes += name.len() + size_of::<Call>();
            self.choice().calls.push((index, Call { name, arguments: String::new() }));
        }
    }

    pub fn add_arguments(&mut self, arguments: impl Iterator<Item = char>) {
        let Some(call) = self.call() else { return };
        let before = call.arguments.len();
        call.arguments.extend(arguments);
        self.held_bytes += call.arguments.len() - before;
    }

    pub fn finish(self) -> Vec<Answer> {
        let answer = |Choice { text, calls }| Answer {
            text: without_reasoning(&text).to_owned(),
            calls: calls.into_iter().map(|(_, call)| call).collect(),
        };
        self.choices.into_iter().flatten().map(answer).collect()
    }

    fn choice(&mut self) -> &mut Choice {
        self.choices.resize(self.choices.len().max(self.selected + 1), None);
        self.choices[self.selected].get_or_insert_default()
    }

    fn call(&mut self) -> Option<&mut Call> {
        let index = self.call_index;
        self.choice().calls.iter_mut().rfind(|(own, _)| index.is_none() || *own == index).map(|(_, call)| call)
    }
}

/// A chat template may have written the opening tag, so the closing one alone can end the reasoning.
fn without_reasoning(text: &str) -> &str {
    let is_json = || serde_json::from_str::<IgnoredAny>(text).is_ok();
    match text.split_once(think_tags::CLOSE) {
        Some((_, answer)) if !is_json() => answer.trim_start(),
        None if text.trim_start().starts_with(think_tags::OPEN) => "",
        _ => text,
    }
}
