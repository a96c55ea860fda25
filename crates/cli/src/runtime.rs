//! The threads that a command runs on.

use ratchetflow::{Code, Error, Result};
use std::{io, panic::resume_unwind, thread};
use tokio::runtime::{Builder, Runtime};

/// Each level of a plan takes several frames, and a file may nest them deeply.
const STACK_BYTES: usize = 64 << 20;
/// A busy worker looks for I/O only after so many tasks. Runs then take each stage together, with
/// its code in the processor's cache. With many more, all would wait for the same sync.
const TASKS_BETWEEN_IO: u32 = 200;

pub fn block_on<F: Future<Output: Send>>(work: impl FnOnce() -> F + Send) -> Result<F::Output> {
    let run = || {
        let runtime = build()?;
        let output = runtime.block_on(work());
        // Dropping it would wait for a read of the terminal that may never end.
        std::mem::forget(runtime);
        Ok(output)
    };
    let done: io::Result<_> = thread::scope(|scope| {
        let thread = thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, run)?;
        thread.join().unwrap_or_else(|panic| resume_unwind(panic))
    });
    done.map_err(|error| Error::new(Code::Internal, format!("cannot start: {error}")))
}

fn build() -> io::Result<Runtime> {
    // One core is left to the state's writer, which every run waits for.
    let workers = thread::available_parallelism().map_or_default(|cores| cores.get() - 1);
    let mut builder =
        if workers > 1 { Builder::new_multi_thread() } else { Builder::new_current_thread() };
    builder.worker_threads(workers.max(1)).thread_stack_size(STACK_BYTES);
    builder.event_interval(TASKS_BETWEEN_IO).enable_all().build()
}
