//! Hashes each run of a fixed number of characters, so that two texts can be compared in linear time.

use std::collections::VecDeque;
use std::ops::Range;

use super::unescape::Located;

const BASE: u64 = 0x9e37_79b9_7f4a_7c15;

/// The hash of each run of `length` characters, and the bytes that it covers.
///
/// The hash is the polynomial `c[0] * BASE^length + ... + c[length - 1] * BASE`, so moving on by one character is
/// one subtraction, one addition and two multiplications. A collision only hides a run that could have been shown.
pub fn runs(characters: impl Iterator<Item = Located>, length: usize) -> impl Iterator<Item = (u64, Range<usize>)> {
    let weight_of_first = BASE.wrapping_pow(length as u32);
    let mut window = VecDeque::with_capacity(length);
    let mut hash = 0_u64;
    characters.filter_map(move |(character, bytes)| {
        window.push_back((character, bytes.start));
        hash = hash.wrapping_add(character.into()).wrapping_mul(BASE);
        if window.len() < length {
            return None;
        }
        let (first, start) = window.pop_front()?;
        let run = (hash, start..bytes.end);
        hash = hash.wrapping_sub(weight_of_first.wrapping_mul(first.into()));
        Some(run)
    })
}

/// A set of hashes that is quick to answer "no", which is the answer for nearly every run.
pub struct RunSet {
    sorted: Vec<u64>,
    /// One bit for each value of a hash's top 12 bits.
    seen_prefixes: [u64; 64],
}

impl RunSet {
    pub fn contains(&self, hash: u64) -> bool {
        let (word, bit) = prefix_bit(hash);
        self.seen_prefixes[word] & bit != 0 && self.sorted.binary_search(&hash).is_ok()
    }
}

impl FromIterator<u64> for RunSet {
    fn from_iter<I: IntoIterator<Item = u64>>(hashes: I) -> Self {
        let mut sorted: Vec<_> = hashes.into_iter().collect();
        sorted.sort_unstable();
        sorted.dedup();
        let mut seen_prefixes = [0; 64];
        for (word, bit) in sorted.iter().copied().map(prefix_bit) {
            seen_prefixes[word] |= bit;
        }
        Self { sorted, seen_prefixes }
    }
}

fn prefix_bit(hash: u64) -> (usize, u64) {
    ((hash >> 58) as usize, 1 << ((hash >> 52) & 63))
}
