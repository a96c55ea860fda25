//! Logins that last, against an authorization server with the strictest habits.

use crate::support::*;
use parking_lot::Mutex;
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;

#[derive(Default)]
struct Issuer {
    /// Only the tokens of this number are good.
    issued: usize,
    /// The access token has stopped working, though it has not expired.
    lapsed: bool,
    revoked: bool,
    down: bool,
    /// A refresh sends no new refresh token.
    keeps_refresh_token: bool,
    no_refresh_token: bool,
    no_registration: bool,
    refreshes: usize,
}

/// The issuer lives under `/tenant`, with no metadata at the root.
fn protected(issuer: Issuer, auth: &str) -> (Fake, Project, Arc<Mutex<Issuer>>) {
    let fake = Fake::start();
    let issuer = Arc::new(Mutex::new(issuer));
    let state = issuer.clone();
    let origin = fake.web.origin.clone();
    fake.script(move |request| {
        let state = &mut *state.lock();
        Some(match request.path.as_str() {
            "/mcp" if !state.lapsed && request.header("authorization") == format!("Bearer access-token-{}", state.issued) => return None,
            "/mcp" => Reply::status(401, "").header("www-authenticate", format!(r#"Bearer resource_metadata="{origin}/resource" scope="read""#)),
            "/resource" => Reply::json(json!({
                "resource": format!("{origin}/mcp"),
                "authorization_servers": [format!("{origin}/tenant")],
            })),
            "/tenant/.well-known/openid-configuration" => Reply::json(json!({
                "issuer": format!("{origin}/tenant"),
                "authorization_endpoint": format!("{origin}/authorize"),
                "token_endpoint": format!("{origin}/token"),
                "registration_endpoint": (!state.no_registration).then(|| format!("{origin}/register")),
                "response_types_supported": ["code"],
                "code_challenge_methods_supported": ["S256"],
                "scopes_supported": ["read", "admin", "offline_access"],
            })),
            "/register" => Reply::json(json!({
                "client_id": "registered",
                "redirect_uris": request.json["redirect_uris"],
            })),
            "/token" if request.field("resource") == format!("{origin}/mcp") => grant(request, state),
            _ => Reply::status(404, ""),
        })
    });
    let project =
        Project::calling(&fake, &format!("auth: {auth}"), "plan: [{mcp: s, tool: write}]");
    (fake, project, issuer)
}

fn grant(request: &Request, state: &mut Issuer) -> Reply {
    let is_refresh = request.field("grant_type") == "refresh_token";
    if state.down {
        return Reply::status(503, "");
    }
    if is_refresh {
        let current = if state.keeps_refresh_token { 1 } else { state.issued };
        // Reuse of a rotated token revokes the whole grant.
        state.revoked |= request.field("refresh_token") != format!("refresh-token-{current}");
        if state.revoked {
            return Reply::status(400, json!({"error": "invalid_grant"}));
        }
        state.refreshes += 1;
    }
    (state.issued, state.lapsed, state.revoked) = (state.issued + 1, false, false);
    let sends_refresh = !(state.no_refresh_token || is_refresh && state.keeps_refresh_token);
    Reply::json(json!({
        "token_type": "Bearer",
        "expires_in": 3600,
        "access_token": format!("access-token-{}", state.issued),
        "refresh_token": sends_refresh.then(|| format!("refresh-token-{}", state.issued)),
    }))
}

/// Plays the browser, and returns the login's output and the scope that it asked for.
fn log_in(fake: &Fake, project: &Project, extra: &str, pasted: bool) -> (Output, String) {
    let mut login = project.spawn("mcp login", &["s", "--no-browser"]);
    let url: url::Url =
        login.await_word(&format!("{}/authorize", fake.web.origin)).parse().unwrap();
    let field = |name| url.query_pairs().find(|(key, _)| key == name).unwrap().1.into_owned();
    assert_eq!(field("code_challenge_method"), "S256");
    assert_eq!(
        fetch("GET", &format!("{}?code=x&state=forged", field("redirect_uri")), &[], "").status,
        400
    );
    let redirect = format!("{}?code=abc&state={}{extra}", field("redirect_uri"), field("state"));
    if pasted {
        login.type_line(&redirect)
    } else {
        drop(try_fetch("GET", &redirect, &[], ""))
    }
    (login.finish(), field("scope"))
}

#[test]
fn a_login_is_private_and_ends_with_logout() {
    let (fake, project, _) = protected(Issuer::default(), "{type: oauth}");
    let project = project.on_sqlite();
    project.run(json!({})).fails(2, "LOGIN_REQUIRED").says("ratchetflow mcp login FILE s");
    let (output, scope) = log_in(&fake, &project, "", true);
    assert_eq!(scope, "offline_access read");
    let file = output.exits(0).stdout.split_whitespace().last().unwrap().to_owned();
    assert_eq!(std::fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);

    fake.on("write", |request| request.text(request.header("authorization"), false));
    assert_eq!(project.run(json!({})).result(), "Bearer [redacted]");
    project.assert_never_saw("-token-1");
    project.cli("mcp logout", &["s"]).exits(0);
    assert!(!std::fs::exists(file).unwrap());
    project.run(json!({})).fails(2, "LOGIN_REQUIRED");
}

#[test]
fn processes_that_need_a_refresh_together_make_one() {
    for keeps_refresh_token in [false, true] {
        let (fake, project, issuer) =
            protected(Issuer { keeps_refresh_token, ..Issuer::default() }, "{type: oauth}");
        log_in(&fake, &project, "", false).0.exits(0);
        for refreshes in 1..=2 {
            issuer.lock().lapsed = true;
            for running in [(); 5].map(|()| project.spawn("run", &[])) {
                running.finish().exits(0);
            }
            assert_eq!(issuer.lock().refreshes, refreshes);
        }
    }
}

#[test]
fn a_passing_failure_erases_nothing_and_a_dead_grant_parks_the_run_until_a_login() {
    let (fake, project, issuer) = protected(Issuer::default(), "{type: oauth}");
    log_in(&fake, &project, "", false).0.exits(0);
    let set = |change: fn(&mut Issuer)| change(&mut issuer.lock());
    set(|issuer| (issuer.lapsed, issuer.down) = (true, true));
    project.run(json!({})).fails(2, "DEPENDENCY_FAILURE").says("authorization server");
    set(|issuer| issuer.down = false);
    project.run(json!({})).exits(0);

    set(|issuer| (issuer.lapsed, issuer.revoked) = (true, true));
    let token = project.publish();
    let served = project.serve(&[]);
    let run = served.client(&token).call("run_j", json!({}));
    assert_eq!(run["waiting"]["kind"], "login");
    project.answer(&run, "true").fails(2, "RUN_RESPONSE_INVALID");
    log_in(&fake, &project, "", false).0.exits(0);
    project.await_run("succeeded");
    assert_eq!(fake.count("write"), 2);
}

#[test]
fn a_step_up_asks_for_old_and_new_scopes_and_configured_ones_win() {
    let (fake, project, _) = protected(Issuer::default(), "{type: oauth}");
    log_in(&fake, &project, "", false).0.exits(0);
    fake.next(
        "write",
        [Reply::status(403, "")
            .header("www-authenticate", r#"Bearer error="insufficient_scope", scope="admin""#)],
    );
    project.run(json!({})).fails(2, "LOGIN_REQUIRED").says("more permissions");
    assert_eq!(log_in(&fake, &project, "", false).1, "admin offline_access read");

    let (fake, project, _) = protected(Issuer::default(), "{type: oauth, scopes: [admin]}");
    assert_eq!(log_in(&fake, &project, "", false).1, "admin offline_access");
}

#[test]
fn logins_that_cannot_work_say_why() {
    let (fake, project, issuer) =
        protected(Issuer { no_refresh_token: true, ..Issuer::default() }, "{type: oauth}");
    log_in(&fake, &project, "&iss=https://other.example", false).0.exits(2).says("issuer");
    log_in(&fake, &project, "&error=access_denied", false).0.exits(2).says("access_denied");
    assert_eq!(issuer.lock().issued, 0);
    let matching = format!("&iss={}/tenant", fake.web.origin);
    log_in(&fake, &project, &matching, false).0.exits(1).says("no refresh token");
    project.run(json!({})).exits(0);

    issuer.lock().no_registration = true;
    project
        .cli("mcp login", &["s", "--no-browser"])
        .exits(2)
        .says("auth.client_id")
        .says("auth.client_secret_env");
}

#[test]
fn a_registered_client_keeps_its_secret_in_the_environment() {
    let port = dead_origin().rsplit(':').next().unwrap().to_owned();
    let auth =
        format!("{{type: oauth, client_id: app, client_secret_env: APP, callback_port: {port}}}");
    let (fake, project, issuer) =
        protected(Issuer { no_registration: true, ..Issuer::default() }, &auth);
    let project = project.env("APP", "the-client-secret");
    let saved = log_in(&fake, &project, "", false).0.exits(0).stdout;
    issuer.lock().lapsed = true;
    project.run(json!({})).exits(0);
    let exchanges: Vec<_> =
        fake.web.requests().into_iter().filter(|request| request.path == "/token").collect();
    assert_eq!(exchanges[0].field("redirect_uri"), format!("http://127.0.0.1:{port}/callback"));
    assert_eq!(exchanges[1].header("authorization"), "Basic YXBwOnRoZS1jbGllbnQtc2VjcmV0");
    assert!(!project.read(saved.split_whitespace().last().unwrap()).contains("the-client-secret"));
}

#[test]
fn client_credentials_need_no_person() {
    let (fake, project, issuer) = protected(
        Issuer::default(),
        "{type: client_credentials, client_id: app, client_secret_env: APP}",
    );
    project.env("APP", "the-client-secret").run(json!({})).exits(0);
    assert_eq!((issuer.lock().issued, fake.count("write")), (1, 1));
}
