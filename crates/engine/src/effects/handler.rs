//! A call of a function of the host program.

use crate::journal::{HandlerRequest, Outcome};
use crate::lineage::Target;
use crate::services::{redacted, unregistered};
use crate::walk::{Flow, Operation, Place, Request};
use futures::FutureExt;
use ratchetflow_gate::Repeat;
use ratchetflow_plan::{Code, Error, Result};
use ratchetflow_store::Question;
use serde_json::{Value, json};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

/// How long a handler that writes may go on once its step is stopped, or the engine closed.
const GRACE: Duration = Duration::from_secs(30);

pub(crate) async fn call_handler(at: &Place<'_>, name: &str, arguments: Value) -> Flow<Arc<Value>> {
    let call = HandlerRequest { handler: name.to_owned(), arguments };
    let request = &Request::of(call.clone());
    let registered = at.walk.services.plugins.handlers.get(name);
    let operation = Operation {
        request,
        target: &|| {
            registered
                .is_none_or(|(repeat, _)| *repeat != Repeat::Read)
                .then(|| Target::Handler(name.to_owned()))
        },
        describe: &|| Question {
            prompt: format!("The handler `{name}`"),
            details: Some(json!(call)),
            ..Question::default()
        },
    };
    let arguments = &call.arguments;
    at.settle(operation, |at| async move {
        let prepare = async {
            let (repeat, handler) = registered.ok_or_else(|| unregistered("handler", name))?;
            Ok((
                *repeat,
                run_handler(&at, async { handler(arguments.clone(), at.context()).await }),
            ))
        };
        at.act(request, prepare).await
    })
    .await
}

async fn run_handler(
    at: &Place<'_>,
    handler: impl Future<Output = Result<Value>>,
) -> Outcome<Arc<Value>> {
    let services = &at.walk.services;
    let unknown = |code, why| Outcome::Unknown(Error::new(code, why).into());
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
