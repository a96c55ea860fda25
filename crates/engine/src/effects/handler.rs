//! A call of a function of the host program.

use crate::journal::{Outcome, RecordKind};
use crate::services::{redacted, unregistered};
use crate::walk::{Flow, Place, Request};
use futures::FutureExt;
use ratchetflow_plan::{Code, Error, Result};
use ratchetflow_store::Question;
use serde_json::Value;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

/// How long a handler that writes may go on once its step is stopped, or the engine closed.
const GRACE: Duration = Duration::from_secs(30);

pub(crate) async fn call_handler(at: &Place<'_>, name: &str, arguments: Value) -> Flow<Arc<Value>> {
    let request = &Arc::new(Value::from_iter([("handler", name.into()), ("arguments", arguments)]));
    let describe = || Question {
        prompt: format!("The handler `{name}`"),
        details: Some(Value::clone(request)),
        ..Question::default()
    };
    at.settle(describe, |at| async move {
        let (at, services) = (&at, &at.walk.services);
        let prepare = async {
            let (repeat, handler) =
                services.plugins.handlers.get(name).ok_or_else(|| unregistered("handler", name))?;
            Ok((
                *repeat,
                call(at, async { handler(request["arguments"].clone(), at.context()).await }),
            ))
        };
        at.act(Request::new(RecordKind::Handler, request.clone()), prepare).await
    })
    .await
}

async fn call(at: &Place<'_>, handler: impl Future<Output = Result<Value>>) -> Outcome {
    let (services, unknown) =
        (&at.walk.services, |code, why| Outcome::Unknown(Error::new(code, why).into()));
    let abandoned = async {
        services.closing.run_until_cancelled(at.stop.cancelled()).await;
        Box::pin(tokio::time::sleep(GRACE)).await;
    };
    let environment = services.gate.environment();
    tokio::select! {
        biased;
        returned = AssertUnwindSafe(handler).catch_unwind() => match returned {
            Ok(Ok(value)) => Outcome::Done(Value::from_iter([("result", redacted(environment, value))]).into()),
            Ok(Err(error)) => Outcome::Failed(redacted(environment, error).into()),
            Err(_) => unknown(Code::DependencyFailure, "the handler panicked"),
        },
        () = abandoned => {
            unknown(Code::Timeout, "the handler did not end when its step was stopped")
        }
    }
}
