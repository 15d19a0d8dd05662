//! A scenario that did not run to its end.

use crate::measure::{Ending, figure};
use crate::query::{Case, Reason};
use crate::verdict::message;
use crate::verdict::outcome::{Problem, Verdict};

pub fn problem(Case { plan, recording, .. }: Case) -> Option<Problem> {
    Some(match &recording.ending {
        Ending::Complete => return None,
        Ending::Interrupted => message::problem(&Reason::Interrupted, None),
        Ending::Broken(why) => Problem::new(Verdict::Error, why),
        Ending::Aborted(abort) => {
            let on = message::on_target(plan.if_several(&abort.target));
            let message = format!("aborted{on} after {}: {}", figure::millis(abort.at.ms()), abort.detail);
            Problem {
                source: plan.aborts.get(abort.rule).map(|it| it.quote.clone()),
                ..Problem::new(Verdict::Fail, message)
            }
        }
    })
}
