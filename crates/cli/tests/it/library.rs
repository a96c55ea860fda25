//! The library, as a host program uses it.

use crate::support::*;
use futures::TryStreamExt;
use futures::future::{BoxFuture, join_all};
use parking_lot::Mutex;
use ratchetflow::LoginStore;
use ratchetflow::{
    Application, Caller, Code, CredentialProvider, CredentialScope, Envelope, Error, Identity,
    OAuthProvider, Options, Plugins, Response, Result, ResumeChoice, State, Status, prepare,
};
use std::{collections::HashMap, sync::Arc};

fn tenant(name: &str) -> Identity {
    Identity { tenant_id: Some(name.into()), principal_id: None }
}

async fn open(project: &Project, plugins: Plugins) -> Result<Application> {
    Application::open(
        &prepare(project.path("pipeline.yml"))?,
        Options { state: State::Memory, plugins, ..Options::default() },
    )
    .await
}

struct ByTenant;

impl CredentialProvider for ByTenant {
    fn token<'a>(
        &'a self,
        scope: &'a CredentialScope,
        _: Option<&'a str>,
    ) -> BoxFuture<'a, Result<String>> {
        Box::pin(async { Ok(format!("key-of-{}", scope.identity.tenant_id.as_ref().unwrap())) })
    }
}

const READ: &str =
    "plan: [{mcp: s, tool: read, arguments: {for: {pointer: /metadata/identity/tenant_id}}}]";

#[tokio::test(flavor = "multi_thread")]
async fn tenants_share_no_credential_session_or_run_and_cannot_forge_an_identity() {
    let fake = Fake::start();
    fake.on("initialize", |request| {
        request
            .initialized()
            .header("mcp-session-id", request.header("authorization").replace(' ', "-"))
    });
    let project = Project::calling(&fake, "auth: vault\nidentity_meta_key: com.example/id", READ);
    let app = open(&project, Plugins::default().credentials("vault", ByTenant)).await.unwrap();
    let forged = Envelope {
        payload: json!({}),
        metadata: json!({"identity": {"tenant_id": "mallory"}}).as_object().unwrap().clone(),
    };
    let tenants = ["a", "b", "a", "b", "a", "b"].map(tenant);
    let runs =
        join_all(tenants.iter().map(|identity| app.run("j", forged.clone(), identity))).await;
    for call in fake.received("read") {
        let name = call.arguments()["for"].as_str().unwrap();
        assert_eq!(
            [call.header("authorization"), call.header("mcp-session-id")],
            [format!("Bearer key-of-{name}"), format!("Bearer-key-of-{name}")]
        );
        assert_eq!(call.json["params"]["_meta"]["com.example/id"]["tenant_id"], name);
    }
    assert_eq!((fake.count("read"), fake.count("initialize")), (6, 2));
    assert_eq!(
        app.get(&runs[0].as_ref().unwrap().run_id, &tenants[1]).await.unwrap_err().code,
        Code::RunNotFound
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn the_authorizer_is_asked_before_each_try_and_a_denied_call_is_never_sent() {
    let fake = Fake::start();
    let asked = Arc::new(Mutex::new(0));
    fake.on("read", |_| Reply::status(503, ""));
    let plugins = Plugins::default().authorizer(move |call| {
        *asked.lock() += 1;
        let is_allowed = *asked.lock() == 1
            && (&*call.context.step, call.context.identity) == ("read", tenant("a"));
        async move { is_allowed.ok_or(Error::configuration("no")) }
    });
    let app =
        open(&Project::calling(&fake, "retry: {max_attempts: 5}", READ), plugins).await.unwrap();
    let run = app.run("j", json!({}), &tenant("a")).await.unwrap();
    assert_eq!((run.error.unwrap().code, fake.count("read")), (Code::Forbidden, 1));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_missing_plugin_fails_the_opening_by_name() {
    let project = Project::calling(
        &Fake::start(),
        "auth: vault",
        "plan: [{mcp: s, tool: read}, {handler: score}]",
    );
    let message = open(&project, Plugins::default()).await.err().unwrap().message;
    assert!(
        message.contains("handler `score`") && message.contains("provider `vault`"),
        "{message}"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_handler_that_panics_is_uncertain_and_a_follower_sees_each_stop() {
    let project = Project::job("plan: [{handler: pay}]");
    let app = open(
        &project,
        Plugins::default().handler("pay", async |_, _| std::panic::resume_unwind(Box::new(()))),
    )
    .await
    .unwrap();
    let run = app.run("j", json!({}), &tenant("a")).await.unwrap();
    let done = Response { value: json!({"decision": "done", "result": 7}), ..Response::default() };
    assert_eq!(
        app.answer(&run.run_id, done.clone(), &tenant("a")).await.unwrap_err().code,
        Code::Forbidden
    );
    let mut stops = std::pin::pin!(app.follow(&run.run_id, &tenant("a")));
    assert_eq!(stops.try_next().await.unwrap().unwrap().status, Status::Waiting);
    app.engine().answer(&run.run_id, done, &Caller::administrator("staff")).await.unwrap();
    let rest: Vec<_> = stops.map_ok(|run| run.final_state).try_collect().await.unwrap();
    assert_eq!(rest, [7]);
}

#[tokio::test(flavor = "multi_thread")]
async fn staff_preview_and_resume_a_run_whose_handler_then_stands() {
    let project = Project::job("plan: [{handler: pay}, {handler: ship}]");
    let payments = Arc::new(Mutex::new(0));
    let counted = payments.clone();
    let address = project.path("address");
    let plugins = Plugins::default()
        .handler("pay", move |_, _| {
            *counted.lock() += 1;
            async { Ok(json!("paid")) }
        })
        .read_handler("ship", move |_, _| {
            let shipped = address.exists().then_some(json!("shipped"));
            async { shipped.ok_or_else(|| Error::new(Code::ToolError, "no address")) }
        });
    let app = open(&project, plugins).await.unwrap();
    let failed = app.run("j", json!({}), &tenant("a")).await.unwrap().run_id;
    let engine = app.engine();
    let staff = Caller::administrator("staff");

    let again = ResumeChoice { from: vec!["pay".into()], ..ResumeChoice::default() };
    let version = engine.current().await.unwrap();
    let preview = engine.preview_resume(&failed, &again, version, &staff).await.unwrap();
    assert_eq!(Vec::from_iter(preview.repeats.iter().map(|item| &item.step)), ["pay"]);

    let plain = ResumeChoice::default();
    let token = Caller::token("t", "t", vec!["j".into()]);
    assert_eq!(engine.resume(&failed, &plain, &token).await.err().unwrap().code, Code::Forbidden);
    project.write("address", "");
    let resumed = engine.resume(&failed, &plain, &staff).await.unwrap();
    let result = resumed.stopped(std::time::Duration::from_mins(1)).await.unwrap();
    assert_eq!((result.final_state, *payments.lock()), (json!("shipped"), 1));
}

#[derive(Default)]
struct Drawer(Mutex<HashMap<String, String>>);

impl LoginStore for Drawer {
    fn load<'a>(&'a self, key: &'a str) -> BoxFuture<'a, Result<Option<String>>> {
        Box::pin(async move { Ok(self.0.lock().get(key).cloned()) })
    }

    fn save<'a>(&'a self, key: &'a str, login: Option<String>) -> BoxFuture<'a, Result<()>> {
        self.0.lock().insert(key.to_owned(), login.unwrap_or_default());
        Box::pin(async { Ok(()) })
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn oauth_keeps_each_tenant_apart_even_in_one_storage_and_trusts_only_listed_origins() {
    let fake = Fake::start();
    let origin = fake.web.origin.clone();
    fake.script(move |request| match request.path.as_str() {
        "/token" => Some(Reply::json(json!({
            "access_token": format!("key-of-{}", request.field("code")),
            "token_type": "Bearer",
        }))),
        path if path.contains("protected-resource") => Some(Reply::json(json!({
            "resource": format!("{origin}/mcp"),
            "authorization_servers": [origin],
        }))),
        path if path.contains("well-known") => Some(Reply::json(json!({
            "issuer": origin,
            "authorization_endpoint": format!("{origin}/authorize"),
            "token_endpoint": format!("{origin}/token"),
            "response_types_supported": ["code"],
            "code_challenge_methods_supported": ["S256"],
        }))),
        _ => request
            .header("authorization")
            .is_empty()
            .then(|| Reply::status(401, "").header("www-authenticate", "Bearer")),
    });
    let project = Project::calling(&fake, "auth: sso", READ);
    let drawer = Arc::new(Drawer::default());
    let with_origin = |origin: &str| {
        let drawer = drawer.clone();
        Plugins::default().oauth(
            "sso",
            OAuthProvider {
                client: ratchetflow::OAuth { client_id: Some("host".into()), ..Default::default() },
                redirect_uri: "https://host.example/back".into(),
                storage: Arc::new(move |_| drawer.clone()),
                allowed_origins: vec![origin.to_owned()],
                operator: Some(Arc::new(|scope, url| {
                    Box::pin(async move {
                        Ok(format!("{url}&code={}", scope.identity.tenant_id.unwrap()))
                    })
                })),
            },
        )
    };
    let wary = open(&project, with_origin("https://login.example")).await.unwrap();
    assert!(
        wary.run("j", json!({}), &tenant("a"))
            .await
            .unwrap()
            .error
            .unwrap()
            .message
            .contains("not among the allowed origins")
    );

    let app = open(&project, with_origin(&fake.web.origin)).await.unwrap();
    let tenants = ["a", "b", "a"].map(tenant);
    for run in join_all(tenants.iter().map(|identity| app.run("j", json!({}), identity))).await {
        assert_eq!(run.unwrap().error, None);
    }
    assert!(fake.received("read").iter().all(|call| call.header("authorization")
        == format!("Bearer key-of-{}", call.arguments()["for"].as_str().unwrap())));
    assert_eq!(
        (
            drawer.0.lock().len(),
            fake.web.requests().iter().filter(|request| request.path == "/token").count()
        ),
        (2, 2)
    );
}
