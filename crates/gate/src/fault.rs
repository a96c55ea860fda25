//! How a call failed, and above all whether it may have taken effect.

use ratchetflow_plan::{Code, Error};
use rmcp::model::ErrorData;
use rmcp::transport::DynamicTransportError;
use rmcp::transport::streamable_http_client::StreamableHttpError;
use std::{fmt, io, time::Duration};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    /// It never left, or the server turned it away unread.
    NotSent,
    /// The server handled it and replied, if only with an error or with rubbish.
    Answered,
    /// It may or may not have been performed.
    Unknown,
}

#[derive(Clone, Debug)]
pub struct Fault {
    pub error: Error,
    pub fate: Fate,
    /// Set if the cause may pass: the least time to wait before another try.
    pub retry_after: Option<Duration>,
    /// The server has forgotten our session; a new one may be sent the same request.
    pub(crate) session_gone: bool,
    /// The server found the request itself malformed or unknown.
    pub request_invalid: bool,
}

/// The code of the error that our transports make up for an oversized reply on a stream.
pub(crate) const OVERSIZED: i32 = -1_413_413_413;

impl Fault {
    pub(crate) fn new(fate: Fate, code: Code, message: impl Into<String>) -> Self {
        Self { fate, ..Error::new(code, message).into() }
    }

    pub(crate) fn broken(fate: Fate, message: impl Into<String>) -> Self {
        Self::new(fate, Code::DependencyFailure, message).passing()
    }

    pub(crate) fn passing(self) -> Self {
        Self { retry_after: Some(Duration::ZERO), ..self }
    }

    pub(crate) fn unsent(self) -> Self {
        Self { fate: Fate::NotSent, ..self }
    }

    pub(crate) fn invalid_reply(why: impl fmt::Display) -> Self {
        Self::new(Fate::Answered, Code::InvalidOutput, format!("its reply is invalid: {why}"))
    }

    pub(crate) fn oversized(limit: usize, size: Option<u64>) -> Self {
        let size = size.map_or_default(|size| format!(" of {size} bytes"));
        let message =
            format!("its reply{size} is over the limit of {limit} (`output_limit_bytes`)");
        Self::new(Fate::Answered, Code::ToolOutputLimitExceeded, message)
    }

    pub(crate) fn from_rpc(error: &ErrorData) -> Self {
        let message = format!("it answered with error {}: {}", error.code.0, error.message);
        match error.code.0 {
            -32700 | -32602..=-32600 | -32022..=-32020 => Self {
                request_invalid: true,
                ..Self::new(Fate::NotSent, Code::DependencyFailure, message)
            },
            // JSON-RPC's 500, and what proxies built on the TypeScript SDK say when their own
            // connection closed or timed out.
            -32603 | -32000 | -32001 => Self::broken(Fate::Unknown, message),
            _ => Self::new(Fate::Answered, Code::ToolError, message),
        }
    }

    /// Recovers the fault that our HTTP client reported through rmcp.
    pub(crate) fn from_transport(error: &DynamicTransportError) -> Self {
        if let Some(StreamableHttpError::<reqwest::Error>::Io(error)) = error.error.downcast_ref()
            && let Some(fault) = error.get_ref().and_then(|inner| inner.downcast_ref::<Self>())
        {
            return fault.clone();
        }
        // A line that could not be written whole was never read by the child.
        let fate = if error.error.is::<io::Error>() { Fate::NotSent } else { Fate::Unknown };
        Self::broken(fate, format!("the connection broke: {}", error.error))
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self {
            error,
            fate: Fate::NotSent,
            retry_after: None,
            session_gone: false,
            request_invalid: false,
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error.fmt(f)
    }
}

impl std::error::Error for Fault {}

/// The innermost cause, which for network errors is the one that says something.
pub fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}
