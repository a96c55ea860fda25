//! JSON that is given on the command line.

use ratchetflow::{Error, Result};
use serde_json::Value;
use std::io::Read;

/// JSON given as `TEXT`, `@PATH`, or `-` for standard input.
pub fn read_json(argument: &str) -> Result<Value> {
    use ratchetflow::Code::{RunInputInvalid, RunInputTooLarge};
    // Indentation may make a file several times the size of its value.
    const TEXT_LIMIT_BYTES: u64 = 8 * ratchetflow::INPUT_LIMIT_BYTES as u64;
    let unreadable =
        |error| Error::new(RunInputInvalid, format!("cannot read {argument}: {error}"));
    let source: Box<dyn Read> = match argument.strip_prefix('@') {
        Some(path) => Box::new(std::fs::File::open(path).map_err(unreadable)?),
        None if argument == "-" => Box::new(std::io::stdin()),
        None => Box::new(argument.as_bytes()),
    };
    let mut source = source.take(TEXT_LIMIT_BYTES);
    let text = ratchetflow_gate::read_text(&mut source);
    if source.limit() == 0 {
        return Err(Error::new(RunInputTooLarge, "the input is over the limit of 1 MiB"));
    }
    ratchetflow_plan::parse_json(&text.map_err(unreadable)?)
        .map_err(|why| Error::new(RunInputInvalid, format!("the input is not valid JSON: {why}")))
}
