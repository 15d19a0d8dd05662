//! Progress reports while a large file is read.

pub trait LoadProgress {
    fn advance(&mut self, file: &str, done_bytes: u64, total_bytes: u64);
}
