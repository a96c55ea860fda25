//! What a command prints: shown as it comes, kept within bounds, and free of secrets.

use crate::services::{Progress, redacted};
use crate::walk::Place;
use ratchetflow_plan::{Code, Error, Result};
use tokio::io::{AsyncRead, AsyncReadExt};

const TAIL_BYTES: usize = 4 << 10;
/// A longer line is shown in part, so that no secret is ever shown in halves.
const LINE_LIMIT_BYTES: usize = 64 << 10;

pub(super) struct Collector<'c> {
    at: &'c Place<'c>,
    /// None keeps only the end, however much comes.
    limit: Option<usize>,
    kept: Vec<u8>,
    /// What has not been shown yet.
    line: Vec<u8>,
}

impl<'c> Collector<'c> {
    pub(super) fn whole(at: &'c Place<'c>, limit: usize) -> Self {
        Self { limit: Some(limit), ..Self::tail(at) }
    }

    pub(super) fn tail(at: &'c Place<'c>) -> Self {
        Self { at, limit: None, kept: Vec::new(), line: Vec::new() }
    }

    pub(super) async fn read(&mut self, pipe: Option<impl AsyncRead + Unpin>) -> Result<()> {
        let Some(mut pipe) = pipe else { return Ok(()) };
        let mut chunk = Vec::with_capacity(16 << 10);
        while let Ok(1..) = pipe.read_buf(&mut chunk).await {
            if self.at.walk.is_observed() {
                self.show(&chunk);
            }
            self.kept.append(&mut chunk);
            match self.limit {
                Some(limit) if self.kept.len() > limit => {
                    let message = format!(
                        "its command printed over {} MiB and was stopped; \
                         write large results to a file in `outputs`",
                        limit >> 20
                    );
                    return Err(Error::new(Code::CommandOutputLimitExceeded, message));
                }
                None if self.kept.len() > 2 * LINE_LIMIT_BYTES => {
                    drop(self.kept.drain(..self.kept.len() - LINE_LIMIT_BYTES))
                }
                _ => {}
            }
            // A flood is always ready to be read, and must not hold up commits and leases.
            tokio::task::yield_now().await;
        }
        Ok(())
    }

    fn show(&mut self, chunk: &[u8]) {
        for piece in chunk.split_inclusive(|byte| *byte == b'\n') {
            if self.line.len() < LINE_LIMIT_BYTES {
                self.line.extend_from_slice(piece);
            }
            if piece.ends_with(b"\n") {
                self.show_line();
            }
        }
    }

    fn show_line(&mut self) {
        let mut line = self.text_of(&self.line);
        if self.line.len() >= LINE_LIMIT_BYTES {
            line.replace_range(line.floor_char_boundary(TAIL_BYTES).., "…");
        }
        self.line.clear();
        self.at.walk.emit(|| Progress::Printed {
            step: self.at.step.clone(),
            line: line.trim_end_matches(['\r', '\n']).to_owned(),
        });
    }

    fn text_of(&self, bytes: &[u8]) -> String {
        redacted(
            self.at.walk.services.gate.environment(),
            String::from_utf8_lossy(bytes).into_owned(),
        )
    }

    pub(super) fn finish(mut self) -> String {
        if !self.line.is_empty() {
            self.show_line();
        }
        let text = self.text_of(&self.kept);
        if self.limit.is_some() { text } else { tail(&text).to_owned() }
    }
}

pub(super) fn tail(text: &str) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(TAIL_BYTES))..]
}
