//! A scenario's stages in order, against one target or against all that are interleaved.
//!
//! `sender` hands one unbroken load to the driver. A plain stage is one such load, or one for each tenant;
//! `search` makes one for each probe,
//! and `blocks` one for each block.

mod blocks;
mod look;
mod search;
mod sender;
mod start;

pub use sender::{Destination, Sender};

use super::driver::{Driver, Halt};
use crate::measure::Recording;
use crate::plan::Load;

/// Returns the driver's recording, with the part of these targets added.
pub async fn run(mut sender: Sender) -> Recording {
    let mut outcome = run_stages(&mut sender).await;
    while let Err(halt) = outcome {
        let driver = &mut sender.driver;
        driver.close();
        outcome = match halt {
            Halt::Undelivered(doubt) => {
                driver.recording.doubts.push(doubt);
                driver.run_until(Driver::is_idle).await
            }
            Halt::Ended(ending) => {
                driver.recording.ending = ending;
                Ok(())
            }
        };
    }
    sender.finish().await
}

async fn run_stages(sender: &mut Sender) -> Result<(), Halt> {
    let plan = sender.plan.clone();
    for (index, stage) in plan.stages.iter().enumerate() {
        if sender.requests_left == Some(0) {
            break;
        }
        if index > 0 && (plan.pause.is_some() || matches!(stage.load, Load::Search(_))) {
            sender.pause().await?;
        }
        match &stage.load {
            Load::Search(range) => search::run(sender, index, range).await?,
            _ if plan.interleave.is_some() || stage.until_decided => blocks::run(sender, index).await?,
            _ => sender.send_whole(index, stage, None).await?,
        }
    }
    sender.drain().await
}
