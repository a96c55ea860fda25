//! `load_var`: a file's text becomes `((name))`.

use super::{Fields, result};
use crate::effects::workspace::read_artifact_file;
use crate::walk::{Flow, Place};
use ratchetflow_plan::{Mount, Scope, Template};

pub(super) async fn run(
    at: &Place<'_>,
    name: &str,
    file: &Template,
    inputs: &[Mount],
    scope: &mut Scope<'_>,
) -> Flow<Fields> {
    let text = read_artifact_file(at, scope, Some(inputs), &file.render(scope)?).await?;
    scope.load_var(name, text.trim().into());
    Ok(result(text.trim().into()))
}
