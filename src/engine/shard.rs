//! One part of a plan that several processes send together.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// Shard `number` of `count` takes every `count`th request or conversation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shard {
    /// From 1.
    pub number: u32,
    pub count: u32,
}

impl Shard {
    pub const WHOLE: Self = Self { number: 1, count: 1 };

    /// The index in the whole plan of this shard's `nth` request, both from 0.
    pub fn index(self, nth: u64) -> u64 {
        nth * u64::from(self.count) + u64::from(self.number - 1)
    }

    /// How many of the first `total` requests or slots are this shard's.
    pub fn share(self, total: u64) -> u64 {
        total.saturating_sub((self.number - 1).into()).div_ceil(self.count.into())
    }
}

impl FromStr for Shard {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parsed = text.split_once('/').and_then(|(number, count)| number.parse().ok().zip(count.parse().ok()));
        match parsed {
            Some((number, count)) if (1..=count).contains(&number) => Ok(Self { number, count }),
            _ => Err("expected I/N with I from 1 to N, such as 2/4".into()),
        }
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}/{}", self.number, self.count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shards_take_each_request_once() {
        for (count, total) in [(1, 5), (4, 10), (4, 3), (3, 0)] {
            let shards = (1..=count).map(|number| Shard { number, count });
            let mut taken: Vec<_> =
                shards.flat_map(|shard| (0..shard.share(total)).map(move |nth| shard.index(nth))).collect();
            taken.sort();
            assert_eq!(taken, (0..total).collect::<Vec<_>>());
        }
    }

    #[test]
    fn a_shard_is_numbered_from_one() {
        assert_eq!("2/4".parse(), Ok(Shard { number: 2, count: 4 }));
        for text in ["0/4", "5/4", "1/0", "2", "a/b", "-1/4"] {
            assert!(text.parse::<Shard>().is_err(), "{text}");
        }
    }
}
