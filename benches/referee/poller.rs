//! Waiting on sockets with a timeout finer than a millisecond.

use std::os::fd::AsRawFd;
use std::time::Instant;

#[cfg_attr(target_arch = "x86_64", repr(C, packed))]
#[cfg_attr(not(target_arch = "x86_64"), repr(C))]
#[derive(Clone, Copy, Default)]
struct EpollEvent {
    events: u32,
    key: u64,
}

unsafe extern "C" {
    fn epoll_create1(flags: i32) -> i32;
    fn epoll_ctl(epoll: i32, op: i32, fd: i32, event: *mut EpollEvent) -> i32;
    fn epoll_pwait2(epoll: i32, events: *mut EpollEvent, max: i32, timeout: *const [i64; 2], mask: *const u8) -> i32;
    fn listen(fd: i32, backlog: i32) -> i32;
    fn prctl(option: i32, ...) -> i32;
}

pub struct Poller(i32, Vec<EpollEvent>);

impl Poller {
    pub fn new() -> Self {
        const PR_SET_TIMERSLACK: i32 = 29;
        unsafe { prctl(PR_SET_TIMERSLACK, 1u64) };
        Self(unsafe { epoll_create1(0) }, vec![EpollEvent::default(); 1024])
    }

    pub fn watch(&self, socket: &impl AsRawFd, key: u64) {
        unsafe { epoll_ctl(self.0, 1, socket.as_raw_fd(), &mut EpollEvent { events: 1, key }) };
    }

    pub fn readable(&mut self, until: Instant) -> Vec<u64> {
        let wait = until.saturating_duration_since(Instant::now());
        let timeout = [wait.as_secs() as i64, i64::from(wait.subsec_nanos())];
        let count = unsafe { epoll_pwait2(self.0, self.1.as_mut_ptr(), 1024, &timeout, std::ptr::null()) };
        self.1[..count.max(0) as usize].iter().map(|event| event.key).collect()
    }
}

/// The standard library's queue of 128 connections would drop a burst.
pub fn widen_backlog(listener: &impl AsRawFd) {
    unsafe { listen(listener.as_raw_fd(), 65535) };
}
