//! Standard error, written by a thread of its own. A pager that has stopped reading must not
//! hold up the runs' timeouts.

use parking_lot::{Condvar, Mutex, MutexGuard, Once};
use std::io::{self, Write};

/// What comes while so much is unread is left out.
const BACKLOG_LIMIT_BYTES: usize = 64 << 20;
const GAP: &[u8] = "… lines are left out, since nothing reads them\n".as_bytes();

static BACKLOG: Mutex<Backlog> = Mutex::new(Backlog { bytes: Vec::new(), is_being_written: false });
static CHANGED: Condvar = Condvar::new();

struct Backlog {
    bytes: Vec<u8>,
    is_being_written: bool,
}

/// Takes whole lines, and never blocks until it is flushed.
pub struct Stderr;

impl Write for Stderr {
    fn write(&mut self, lines: &[u8]) -> io::Result<usize> {
        static WRITER: Once = Once::new();
        WRITER.call_once(|| drop(std::thread::spawn(keep_writing)));
        let backlog = &mut BACKLOG.lock().bytes;
        if backlog.len() < BACKLOG_LIMIT_BYTES {
            backlog.extend_from_slice(lines);
        } else if !backlog.ends_with(GAP) {
            backlog.extend_from_slice(GAP);
        }
        CHANGED.notify_all();
        Ok(lines.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        flush();
        Ok(())
    }
}

/// Returns when all has been written: before data, a prompt or the exit.
pub fn flush() {
    let is_pending = |backlog: &mut Backlog| backlog.is_being_written || !backlog.bytes.is_empty();
    CHANGED.wait_while(&mut BACKLOG.lock(), is_pending);
}

fn keep_writing() {
    let mut backlog = BACKLOG.lock();
    loop {
        CHANGED.wait_while(&mut backlog, |backlog| backlog.bytes.is_empty());
        let bytes = std::mem::take(&mut backlog.bytes);
        backlog.is_being_written = true;
        MutexGuard::unlocked(&mut backlog, || io::stderr().write_all(&bytes).ok());
        backlog.is_being_written = false;
        CHANGED.notify_all();
    }
}
