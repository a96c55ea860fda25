//! `handler`: a function of the host program.

use super::{Fields, result};
use crate::plugins::{Context, unregistered};
use crate::walk::{Failure, Flow, Outcome, Place, RecordKind, Request};
use crate::{Code, Error};
use futures::FutureExt;
use ratchetflow_plan::{Binding, Scope};
use ratchetflow_store::Question;
use serde_json::Value;
use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

/// How long a handler that writes may go on once its step is stopped, or the engine closed.
const GRACE: Duration = Duration::from_secs(30);

pub(super) async fn run(
    at: &Place<'_>,
    name: &str,
    arguments: &Binding,
    scope: &Scope<'_>,
) -> Flow<Fields> {
    let request = &Arc::new(Value::from_iter([
        ("handler", name.into()),
        ("arguments", arguments.resolve(scope)?),
    ]));
    let describe = || Question {
        prompt: format!("The handler `{name}`"),
        details: Some(Value::clone(request)),
        ..Question::default()
    };
    at.settle(describe, |at| async move {
        let (at, engine) = (&at, &at.walk.engine);
        let prepare = async {
            let (repeat, handler) = engine
                .options
                .plugins
                .handlers
                .get(name)
                .ok_or_else(|| unregistered("handler", name))?;
            Ok((
                *repeat,
                call(at, async { handler(request["arguments"].clone(), Context::of(at)).await }),
            ))
        };
        at.act(Request::new(RecordKind::Handler, request.clone()), prepare).await
    })
    .await
}

async fn call(at: &Place<'_>, handler: impl Future<Output = crate::Result<Value>>) -> Outcome {
    let (engine, unknown) =
        (&at.walk.engine, |code, why| Outcome::Unknown(Error::new(code, why).into()));
    let abandoned = async {
        engine.closing.run_until_cancelled(at.stop.cancelled()).await;
        Box::pin(tokio::time::sleep(GRACE)).await;
    };
    let secrets = &engine.gate.environment().secrets;
    tokio::select! {
        biased;
        returned = AssertUnwindSafe(handler).catch_unwind() => match returned {
            Ok(Ok(mut value)) => {
                secrets.redact(&mut value);
                Outcome::Done(result(value))
            }
            Ok(Err(mut error)) => {
                secrets.redact_error(&mut error);
                Outcome::Failed(Failure::from(error))
            }
            Err(_) => unknown(Code::DependencyFailure, "the handler panicked"),
        },
        () = abandoned => {
            unknown(Code::Timeout, "the handler did not end when its step was stopped")
        }
    }
}
