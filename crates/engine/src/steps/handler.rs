//! `handler`: a function of the host program.

use super::Fields;
use crate::effects::handler::call_handler;
use crate::walk::{Flow, Place};
use ratchetflow_plan::{Binding, Scope};

pub(super) async fn run(
    at: &Place<'_>,
    name: &str,
    arguments: &Binding,
    scope: &Scope<'_>,
) -> Flow<Fields> {
    call_handler(at, name, arguments.resolve(scope)?).await
}
