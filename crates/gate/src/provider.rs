//! Credentials that a host program supplies, for each caller apart.

use crate::{Identity, oauth::LoginStore};
use futures::future::BoxFuture;
use ratchetflow_plan::{OAuth, Result};
use std::sync::Arc;

/// What a credential is for. Two scopes never share a credential, a connection or storage.
#[derive(Clone, Debug, PartialEq, Eq, Hash, serde::Serialize)]
pub struct CredentialScope {
    /// The server's name in the file.
    pub server: String,
    pub endpoint: String,
    /// The name that the provider is registered under.
    pub auth: String,
    pub identity: Identity,
}

/// Gives bearer tokens. It is asked before every request, so it should cache them.
pub trait CredentialProvider: Send + Sync {
    /// `refused` is a token that the server has just turned away; another is tried once.
    fn token<'a>(
        &'a self,
        scope: &'a CredentialScope,
        refused: Option<&'a str>,
    ) -> BoxFuture<'a, Result<String>>;
}

/// Makes the storage of one scope's login.
pub type StorageFactory = Arc<dyn Fn(&CredentialScope) -> Arc<dyn LoginStore> + Send + Sync>;
/// Has a person visit the authorization URL, and returns the URL that they were redirected to.
pub type Operator =
    Arc<dyn Fn(CredentialScope, String) -> BoxFuture<'static, Result<String>> + Send + Sync>;

/// OAuth 2.1 with silent refresh. It stores nothing itself, and opens no browser.
#[derive(Clone)]
pub struct OAuthProvider {
    /// The client's id, scopes and so on. With no id, it registers itself.
    pub client: OAuth,
    pub redirect_uri: String,
    pub storage: StorageFactory,
    /// The only authorization servers that are used, as `https://host`.
    pub allowed_origins: Vec<String>,
    /// Called when a login is due. Without one, the call is `LOGIN_REQUIRED`.
    pub operator: Option<Operator>,
}

/// What `auth: NAME` stands for.
#[derive(Clone)]
pub enum Provider {
    Custom(Arc<dyn CredentialProvider>),
    OAuth(Box<OAuthProvider>),
}
