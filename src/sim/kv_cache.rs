//! The blocks of KV memory, which running requests hold and cached prefixes fill.

use std::collections::{BTreeMap, HashMap};

pub struct KvCache {
    capacity: usize,
    /// Blocks that belong to one request and have no hash yet.
    private: usize,
    shared: HashMap<u64, Block>,
    /// The shared blocks that no request holds, least recently used first.
    idle: BTreeMap<u64, u64>,
    clock: u64,
}

struct Block {
    holders: u32,
    /// Its key in `idle`, while it has no holder.
    released: u64,
}

/// What one request holds: the first `shared` of its hashed blocks, and some of its own.
pub struct Lease {
    pub shared: usize,
    private: usize,
}

impl KvCache {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, private: 0, shared: HashMap::new(), idle: BTreeMap::new(), clock: 0 }
    }

    fn held(&self) -> usize {
        self.private + self.shared.len() - self.idle.len()
    }

    /// The share that running requests hold. As in vLLM, idle prefixes count as free.
    pub fn usage(&self) -> f64 {
        self.held() as f64 / self.capacity as f64
    }

    /// Takes `size` blocks, reusing as much of `prefix` as is cached, or nothing if they do not fit.
    pub fn lease(&mut self, prefix: &[u64], size: usize) -> Option<Lease> {
        let hits = || prefix.iter().map_while(|hash| self.shared.get(hash));
        let (shared, already_held) = (hits().count(), hits().filter(|block| block.holders > 0).count());
        if self.held() + size - already_held > self.capacity {
            return None;
        }
        prefix[..shared].iter().for_each(|hash| self.hold(*hash));
        self.private += size - shared;
        while self.private + self.shared.len() > self.capacity
            && let Some((_, oldest)) = self.idle.pop_first()
        {
            self.shared.remove(&oldest);
        }
        Some(Lease { shared, private: size - shared })
    }

    /// Offers the blocks that a request has computed so far to other requests.
    pub fn publish(&mut self, lease: &mut Lease, computed: &[u64]) {
        for hash in computed.iter().skip(lease.shared) {
            self.hold(*hash);
            self.private -= 1;
            *lease = Lease { shared: lease.shared + 1, private: lease.private - 1 };
        }
    }

    pub fn release(&mut self, lease: &Lease, blocks: &[u64]) {
        self.private -= lease.private;
        // The tail goes idle first, and so is evicted first: it is of no use without the blocks before it.
        for hash in blocks[..lease.shared].iter().rev() {
            let Some(block) = self.shared.get_mut(hash) else { continue };
            block.holders -= 1;
            if block.holders == 0 {
                self.clock += 1;
                block.released = self.clock;
                self.idle.insert(self.clock, *hash);
            }
        }
    }

    fn hold(&mut self, hash: u64) {
        let block = self.shared.entry(hash).or_insert(Block { holders: 0, released: 0 });
        if block.holders == 0 {
            self.idle.remove(&block.released);
        }
        block.holders += 1;
    }
}
