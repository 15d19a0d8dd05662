//! The range of a rate over a whole scope. Its length in time is uncertain, as well as its sum.

use std::collections::BTreeMap;

use crate::measure::Moment;
use crate::plan::Range;
use crate::query::delivery::{Delivery, Selection};
use crate::query::estimate::{Estimate, Missing, Reading};
use crate::query::reason::Reason;
use crate::query::request::{Outcome, Request};

/// A span of fewer replies than this is short: filling and draining the server then take a tenth of it or more.
const SHORT_SPAN_REPLIES: f64 = 10.0;

/// A count of the requests that came due. A closed loop would have sent more, had benchrun been on time.
pub fn with_unsent(mut requests: Estimate, selection: &Selection, delivery: &Delivery) -> Estimate {
    let is_timed = |span: usize| {
        let duration = delivery.stage(span).and_then(|stage| stage.duration);
        duration.is_some_and(|duration| delivery.spans[span].length() >= duration)
    };
    if selection.spans().any(is_timed) {
        requests.allow((requests.range.high / (1.0 - selection.client_share(delivery))).floor(), Reason::ClientDelay);
    }
    requests
}

/// `sum` is what the scope's requests gave, and `carried_over` what earlier requests may have given in its time.
pub fn throughput(sum: Estimate, carried_over: f64, selection: &Selection, delivery: &Delivery) -> Estimate {
    let (most, busy_s) = (sum.range.high, selection.elapsed(delivery).busy_s);
    let shortest_s = selection.shortest_busy_s(delivery);
    let mut rate = sum.per_seconds(busy_s);
    rate.allow(most / shortest_s, Reason::ClientDelay);
    rate.comparable_range = Some(rate.range);
    rate.allow((most + carried_over) / shortest_s, Reason::CarryOver);
    if is_short(busy_s, selection, delivery) {
        rate.allow(most / (shortest_s - selection.edge_time(delivery).as_secs_f64()).max(0.0), Reason::ShortSpan);
    }
    rate
}

fn is_short(seconds: f64, selection: &Selection, delivery: &Delivery) -> bool {
    seconds / (selection.restarts(delivery) as f64 + 1.0)
        < SHORT_SPAN_REPLIES * selection.reply_time(delivery).as_secs_f64()
}

/// The replies of each span or block that came before its end, by the span and that end.
#[derive(Default)]
pub struct SteadyReplies(BTreeMap<(usize, Moment), Replies>);

#[derive(Clone, Copy)]
struct Replies {
    /// The first of them, and how many there were.
    seen: Option<(Moment, u64)>,
    /// The same, had benchrun been on time.
    on_time: (Moment, u64),
}

impl SteadyReplies {
    pub fn observe(&mut self, request: &Request, span: usize, end: Moment) {
        let (done, earliest) = (request.record.done, request.earliest_end());
        if request.outcome == Outcome::Succeeded && earliest <= end {
            let replies = self.0.entry((span, end)).or_insert(Replies { seen: None, on_time: (earliest, 0) });
            replies.on_time = (replies.on_time.0.min(earliest), replies.on_time.1 + 1);
            if done <= end {
                replies.seen = Some(replies.seen.map_or((done, 1), |(first, count)| (first.min(done), count + 1)));
            }
        }
    }

    /// `successes` counts those that came after the end too.
    pub fn throughput(&self, successes: Estimate, selection: &Selection, delivery: &Delivery) -> Reading {
        if successes.range.high == 0.0 {
            return Err(Missing::Absent("no request succeeded".into()));
        }
        // The first reply starts the clock, so it is not counted.
        let total = |part: fn(&Replies) -> Option<(Moment, u64)>| {
            let spans = self.0.iter().filter_map(|((_, end), replies)| Some((*end, part(replies)?)));
            spans.fold((0.0, 0.0), |(replies, seconds), (end, (first, count))| {
                (replies + (count - 1) as f64, seconds + (end - first).as_secs_f64())
            })
        };
        let ((replies, seconds), (most_replies, longest_s)) = (total(|it| it.seen), total(|it| Some(it.on_time)));
        if seconds == 0.0 {
            return Ok(Estimate::unknown(Range::NOT_NEGATIVE, Reason::ShortSpan));
        }
        let mut rate = Estimate::exact(replies / seconds, successes.count);
        let most = most_replies / seconds / (1.0 - selection.client_share(delivery));
        rate.widen(Range::spanning([replies / longest_s, most]), Reason::ClientDelay);
        if is_short(seconds, selection, delivery) {
            // Replies may come in waves, and the first to end are the shortest.
            let spans = selection.spans().map(|span| &delivery.spans[span]);
            let filled = spans.flat_map(|span| span.periods.iter().map(|it| span.filled_seconds(it.start, it.end)));
            let (filled_s, waves) = (filled.sum::<f64>(), selection.restarts(delivery) as f64 + 1.0);
            let with_waves = seconds + waves * selection.reply_time(delivery).as_secs_f64();
            rate.widen(Range::new(replies / with_waves, (most_replies + waves) / filled_s), Reason::ShortSpan);
        }
        Ok(rate)
    }
}
