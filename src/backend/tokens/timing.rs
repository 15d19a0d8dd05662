//! Decides which events of a reply were tokens, and how many tokens were made before the first of them.

use super::ledger::{Content, Ledger};
use crate::measure::{Moment, Record, TokenTiming};

/// The server's counts for a reply that succeeded.
#[derive(Clone, Copy)]
pub struct Counted {
    /// All that it generated, with reasoning.
    pub tokens: u32,
    pub reasoning_tokens: Option<u32>,
}

/// `record` comes with the times of all events in the ledger, and is left with those of tokens.
pub fn settle(ledger: &Ledger, counted: Option<Counted>, record: &mut Record) {
    let Some(first_event) = record.first_token else {
        let choices = ledger.choices_seen();
        record.token_timing = (choices > 1).then(|| TokenTiming::plain(choices, 0));
        return;
    };
    let mut choices = read_choices(ledger, first_event, record);
    let hidden_tokens = counted.and_then(|it| it.reasoning_tokens.filter(|_| !ledger.streamed_reasoning));
    let streamed_tokens = counted.map(|counted| counted.tokens.saturating_sub(hidden_tokens.unwrap_or(0)));
    let untimed = streamed_tokens.map(|tokens| time_tokens_without_text(&mut choices, tokens, ledger.stops));

    choices.retain(|choice| !choice.tokens.is_empty());
    record.first_token = choices.iter().filter_map(|choice| choice.tokens.first().copied()).min();
    record.last_token = choices.iter().filter_map(|choice| choice.tokens.last().copied()).max();
    record.gaps.clear();
    record.gaps.extend(choices.iter().flat_map(ChoiceTimes::gaps));

    let one_sequence = record.token_timing();
    let mut timing = TokenTiming::plain(choices.len().max(1) as u32, choices.iter().map(ChoiceTimes::span).sum());
    timing.hidden_tokens = hidden_tokens.unwrap_or(0);
    if let Some((tokens, untimed)) = streamed_tokens.zip(untimed).filter(|(_, untimed)| untimed.tokens > 0) {
        let reasoned_unseen = ledger.announced_reasoning && !ledger.streamed_reasoning && hidden_tokens.is_none();
        count_early_tokens(&mut timing, ledger, Tokens { streamed: tokens, untimed, reasoned_unseen }, record);
    }
    record.token_timing = (timing != one_sequence).then_some(timing);
}

/// The times of one choice's events.
#[derive(Default)]
struct ChoiceTimes {
    tokens: Vec<Moment>,
    empty_before_text: Vec<Moment>,
    empty_after_text: Vec<Moment>,
    /// Of a finish reason that came with no text.
    finish: Option<Moment>,
}

impl ChoiceTimes {
    fn gaps(&self) -> impl Iterator<Item = u32> {
        self.tokens.array_windows().map(|[a, b]| (*b - *a).as_micros().try_into().unwrap_or(u32::MAX))
    }

    fn span(&self) -> u64 {
        self.tokens.last().zip(self.tokens.first()).map_or(0, |(last, first)| (*last - *first).as_micros() as u64)
    }

    /// Generation went on until the finish. If that came much sooner than a token does, it is no gap of its own.
    fn run_to_finish(&mut self) -> u32 {
        let Some(finish) = self.finish.filter(|finish| self.tokens.last().is_none_or(|last| last <= finish)) else {
            return 0;
        };
        let gaps = self.tokens.len().saturating_sub(1) as u64;
        let half_gap = self.span().checked_div(2 * gaps);
        match (self.tokens.last_mut(), half_gap) {
            (Some(last), Some(half_gap)) if ((finish - *last).as_micros() as u64) <= half_gap => {
                *last = finish;
                0
            }
            _ => {
                self.tokens.push(finish);
                1
            }
        }
    }
}

/// Also sets the time of the first answer.
fn read_choices(ledger: &Ledger, first_event: Moment, record: &mut Record) -> Vec<ChoiceTimes> {
    let mut choices = vec![ChoiceTimes { tokens: Vec::with_capacity(record.gaps.len() + 1), ..Default::default() }];
    let (mut entries, first_answer) = (ledger.entries.iter().peekable(), ledger.first_answer());
    let mut micros = first_event.micros();
    for (event, gap) in (0..).zip([0].iter().chain(&record.gaps)) {
        micros += u64::from(*gap);
        let at = Moment::from_micros(micros);
        if first_answer == Some(event) {
            record.first_answer = Some(at);
        }
        let Some(entry) = entries.next_if(|entry| entry.event == event) else {
            choices[0].tokens.push(at);
            continue;
        };
        let index = usize::from(entry.choice);
        choices.resize_with(choices.len().max(index + 1), ChoiceTimes::default);
        let choice = &mut choices[index];
        match entry.content {
            Content::Reasoning | Content::Answer => choice.tokens.push(at),
            Content::Finish => choice.finish = Some(at),
            _ if choice.finish.is_some() => {}
            _ if choice.tokens.is_empty() => choice.empty_before_text.push(at),
            _ => choice.empty_after_text.push(at),
        }
    }
    choices
}

/// Tokens that the server counted, and that have no event of their own.
#[derive(Clone, Copy)]
struct Untimed {
    tokens: u32,
    /// Empty events before the first text that may or may not have been tokens.
    doubtful_events: u32,
}

/// An empty event may be a token or a keep-alive. It is a token only if the server's count leaves no doubt.
fn time_tokens_without_text(choices: &mut [ChoiceTimes], streamed_tokens: u32, stops: u32) -> Untimed {
    let total = |count: fn(&ChoiceTimes) -> usize| choices.iter().map(count).sum::<usize>() as u32;
    let texts = total(|choice| choice.tokens.len());
    let (before, after) = (total(|it| it.empty_before_text.len()), total(|it| it.empty_after_text.len()));
    let finishes = total(|choice| choice.finish.iter().count());

    let mut untimed = streamed_tokens.saturating_sub(texts);
    let times_after = untimed >= after + stops.min(finishes);
    untimed -= if times_after { after } else { 0 };
    // Many servers open a stream with one empty event, and a finish may or may not hold a token.
    let fits_without_finishes = untimed == before && stops == 0 && before > choices.len() as u32;
    let fits = untimed == before + finishes || fits_without_finishes || (texts == 0 && untimed >= before + finishes);
    let times_before = times_after && fits;
    untimed -= if times_before { before } else { 0 };

    for choice in choices {
        if times_before {
            choice.tokens.append(&mut choice.empty_before_text);
        }
        if times_after {
            choice.tokens.append(&mut choice.empty_after_text);
        }
        choice.tokens.sort_unstable();
        if untimed > 0 {
            untimed -= choice.run_to_finish();
        }
    }
    Untimed { tokens: untimed, doubtful_events: if times_before { 0 } else { before } }
}

#[derive(Clone, Copy)]
struct Tokens {
    streamed: u32,
    untimed: Untimed,
    /// There was reasoning with neither text nor a count.
    reasoned_unseen: bool,
}

/// Of the tokens that have no event of their own, some may have come with the first event.
fn count_early_tokens(timing: &mut TokenTiming, ledger: &Ledger, tokens: Tokens, record: &Record) {
    let (choices, untimed) = (timing.choices, tokens.untimed.tokens);
    let at_most = choices.saturating_add(untimed);
    if ledger.may_hold_back {
        timing.held_tokens = untimed;
    }
    let Some(first) = ledger.first_text else { return };
    let running_count = first.counted_so_far.and_then(|count| count.checked_sub(timing.hidden_tokens));
    if let Some(count) = running_count.filter(|count| choices == 1 && (1..tokens.streamed).contains(count)) {
        // Empty events before the first text may have been timed.
        let early = count.min(at_most);
        (timing.early_tokens, timing.fewest_early, timing.most_early) = (early, early, early);
    } else if first.was_held_back || tokens.reasoned_unseen {
        timing.most_early = at_most;
        timing.early_tokens = tokens.streamed.saturating_sub(likely_timed_tokens(timing, tokens, record));
    } else {
        let per_event = tokens.streamed.div_ceil(record.gaps.len() as u32 + choices);
        let in_first_text = if first.estimated_tokens > 1 { first.estimated_tokens.max(per_event) } else { 1 };
        timing.most_early = in_first_text.saturating_mul(choices).saturating_add(tokens.untimed.doubtful_events);
        timing.early_tokens = first.estimated_tokens.min(per_event).saturating_mul(choices);
    }
    timing.most_early = timing.most_early.min(at_most);
    timing.early_tokens = timing.early_tokens.clamp(timing.fewest_early, timing.most_early);
}

/// Between the pieces that a parser holds back, it passes tokens on one by one. So the median gap is the likely pace,
/// unless all the tokens could not have been made at that pace since the request was sent.
fn likely_timed_tokens(timing: &TokenTiming, tokens: Tokens, record: &Record) -> u32 {
    let mut gaps = record.gaps.clone();
    gaps.sort_unstable();
    let median_gap = gaps.get(gaps.len() / 2).map_or(f64::INFINITY, |gap| f64::from(*gap));
    let whole_reply = record.last_token.zip(record.sent).map(|(last, sent)| (last - sent).as_micros() as f64);
    let later_tokens = f64::from(tokens.streamed.saturating_sub(timing.choices));
    let slowest = whole_reply.map_or(f64::INFINITY, |micros| micros * f64::from(timing.choices) / later_tokens);
    (timing.span as f64 / median_gap.min(slowest)).ceil() as u32
}
