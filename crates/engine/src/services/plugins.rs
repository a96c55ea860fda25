//! What a host program adds: handlers, credentials, and the last word on each tool call.

use futures::FutureExt;
use futures::future::BoxFuture;
use ratchetflow_gate::{CredentialProvider, Identity, OAuthProvider, Provider, Repeat};
use ratchetflow_plan::{Code, Error, Job, Result};
use serde_json::Value;
use std::collections::HashMap;
use std::sync::Arc;

pub(crate) type Handler =
    Arc<dyn Fn(Value, Context) -> BoxFuture<'static, Result<Value>> + Send + Sync>;
pub(crate) type Authorizer =
    Arc<dyn Fn(ProposedCall) -> BoxFuture<'static, Result<()>> + Send + Sync>;

/// A host's code, by name. Configuration names it, and never loads any.
#[derive(Clone, Default)]
pub struct Plugins {
    pub(crate) handlers: HashMap<String, (Repeat, Handler)>,
    pub(crate) providers: HashMap<String, Provider>,
    pub(crate) authorizer: Option<Authorizer>,
}

/// Where in which run something is asked for, and for whom.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Context {
    pub job: String,
    pub step: String,
    pub run_id: String,
    pub identity: Identity,
}

/// A tool call that the catalog allows, and that has not been sent.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ProposedCall {
    pub server: String,
    pub tool: String,
    pub arguments: Value,
    pub context: Context,
}

impl Plugins {
    /// A function that changes something. After a crash or a panic in it, a person is asked
    /// whether it took effect.
    #[must_use]
    pub fn handler<F: Future<Output = Result<Value>> + Send + 'static>(
        self,
        name: &str,
        function: impl Fn(Value, Context) -> F + Send + Sync + 'static,
    ) -> Self {
        self.add(name, Repeat::Never, function)
    }

    /// A function that changes nothing, and so is simply called again after a crash.
    #[must_use]
    pub fn read_handler<F: Future<Output = Result<Value>> + Send + 'static>(
        self,
        name: &str,
        function: impl Fn(Value, Context) -> F + Send + Sync + 'static,
    ) -> Self {
        self.add(name, Repeat::Read, function)
    }

    fn add<F: Future<Output = Result<Value>> + Send + 'static>(
        mut self,
        name: &str,
        repeat: Repeat,
        function: impl Fn(Value, Context) -> F + Send + Sync + 'static,
    ) -> Self {
        self.handlers.insert(
            name.to_owned(),
            (repeat, Arc::new(move |input, context| function(input, context).boxed())),
        );
        self
    }

    /// Supplies the tokens of the servers that say `auth: NAME`.
    #[must_use]
    pub fn credentials(mut self, name: &str, provider: impl CredentialProvider + 'static) -> Self {
        self.providers.insert(name.to_owned(), Provider::Custom(Arc::new(provider)));
        self
    }

    /// Like [`Self::credentials`], through OAuth.
    #[must_use]
    pub fn oauth(mut self, name: &str, provider: OAuthProvider) -> Self {
        self.providers.insert(name.to_owned(), Provider::OAuth(provider.into()));
        self
    }

    /// Is asked before every tool call and retry. Any error, or 30 s of silence, is `FORBIDDEN`.
    #[must_use]
    pub fn authorizer<F: Future<Output = Result<()>> + Send + 'static>(
        self,
        function: impl Fn(ProposedCall) -> F + Send + Sync + 'static,
    ) -> Self {
        Self { authorizer: Some(Arc::new(move |call| function(call).boxed())), ..self }
    }

    /// An error for each plugin that the job names and the host has not registered.
    pub(crate) fn missing<'p>(&'p self, job: &'p Job) -> impl Iterator<Item = Error> + 'p {
        let handlers = job
            .handlers
            .iter()
            .filter(|name| !self.handlers.contains_key(*name))
            .map(|name| ("handler", name.as_str()));
        let providers = job
            .servers()
            .into_iter()
            .filter_map(|server| server.provider())
            .filter(|name| !self.providers.contains_key(*name));
        handlers
            .chain(providers.map(|name| ("credential provider", name)))
            .map(|(kind, name)| unregistered(kind, name).within(format_args!("job `{}`", job.name)))
    }
}

pub(crate) fn unregistered(kind: &str, name: &str) -> Error {
    Error::new(
        Code::InvalidConfiguration,
        format!("no {kind} `{name}` is registered; a host program does that with `Plugins`"),
    )
}
