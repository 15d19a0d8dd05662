//! Random draws that depend only on what they are for, so that any thread or shard can make any of them.

use rand::SeedableRng;
use rand_xoshiro::Xoshiro256PlusPlus;

pub type Generator = Xoshiro256PlusPlus;

/// A seed, refined for one purpose at a time: `Key::new(seed).named(stage).named("length").indexed(7).generator()`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Key(u64);

impl Key {
    pub fn new(seed: u64) -> Self {
        Self(0).indexed(seed)
    }

    pub fn named(self, name: &str) -> Self {
        name.bytes().fold(self.indexed(name.len() as u64), |key, byte| key.indexed(byte.into()))
    }

    /// One round of SplitMix64. The standard library's hasher is free to change between releases; this is not.
    pub fn indexed(self, index: u64) -> Self {
        let mut mixed = (self.0.rotate_left(23) ^ index).wrapping_add(0x9e37_79b9_7f4a_7c15);
        mixed = (mixed ^ (mixed >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        Self(mixed ^ (mixed >> 31))
    }

    pub fn bits(self) -> u64 {
        self.0
    }

    pub fn generator(self) -> Generator {
        Generator::seed_from_u64(self.0)
    }
}
