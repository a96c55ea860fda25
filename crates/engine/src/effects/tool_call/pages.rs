//! `items` and `page`: the list inside a result, gathered over all its pages.

use super::ToolCall;
use crate::journal::Counter;
use crate::walk::{Flow, Place};
use ratchetflow_plan::{Code, Listing, Scope, digest, kind_of};
use serde_json::Value;
use std::collections::HashSet;
use std::sync::Arc;

const PAGE_LIMIT: usize = 10_000;
const ITEM_LIMIT: usize = 100_000;

pub(crate) async fn collect_pages(
    at: &Place<'_>,
    mut call: ToolCall<'_>,
    scope: &Scope<'_>,
    Listing { items, page: paging }: &Listing,
) -> Flow<Vec<Value>> {
    let mut all = Vec::new();
    let mut cursors = HashSet::new();
    loop {
        let reply = call.make(&at.nth(Counter::Page, cursors.len()), scope).await?;
        let result = reply.result();
        let Some(page) = items.find_in(result).and_then(Value::as_array) else {
            let found = items.find_in(result).map_or("nothing", kind_of);
            let why = format!(
                "a list is due at `{items}` of its result ({}), but there is {found}",
                kind_of(result)
            );
            return Err(call.error(Code::InvalidOutput, why).into());
        };
        all.extend_from_slice(page);
        if all.len() > ITEM_LIMIT || cursors.len() >= PAGE_LIMIT {
            return Err(call
                .exhausted(format_args!("it is over the limit of 100,000 items or 10,000 pages")));
        }
        let next = paging.as_ref().and_then(|paging| Some((paging, paging.next.find_in(result)?)));
        // Tools mark their last page with null, false or "", if they mark it at all.
        let Some((paging, cursor)) =
            next.filter(|(_, next)| !next.is_null() && **next != false && **next != "")
        else {
            return Ok(all);
        };
        if !cursors.insert(digest(cursor)) {
            return Err(call
                .error(Code::InvalidOutput, "its pages go in a circle; is `page.argument` right?")
                .into());
        }
        Arc::make_mut(&mut call.arguments)[&paging.argument] = cursor.clone();
    }
}
