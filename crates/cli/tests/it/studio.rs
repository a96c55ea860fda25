//! The studio's rules. `interop/` drives it in a real browser.

use crate::support::*;

const FILE: &str = "jobs:
- name: open
  demo: true
  input_schema: {type: object, properties: {sum: {type: integer, maximum: 9}, note: {type: string}}}
  plan: [{approval: {message: 'Pay {{ toJson .payload }}?'}}]
- name: closed
  plan: [{approval: {message: ok?, approvers: [finance]}}]
";
const OPEN: &str = "/jobs/pipeline.yml/open";

fn start(browser: &Browser, job: &str, fields: &[(&str, &str)]) -> (String, String) {
    let run = browser.post(&format!("/jobs/pipeline.yml/{job}/runs"), fields).headers["location"]
        .to_str()
        .unwrap()
        .to_owned();
    let page = eventually("the wait", || {
        Some(browser.get(&run).text).filter(|page| page.contains("wait_id"))
    });
    (run, field(&page, "wait_id"))
}

#[test]
fn every_route_is_held_to_every_role() {
    let project = Project::new(FILE);
    let roles = ["viewer", "operator", "manager", "admin"];
    roles.iter().for_each(|role| project.add_user(role, &["--role", role]));
    let served = project.serve(&["--demo"]);
    let browsers: Vec<_> = [served.stranger(), served.enter("/guest", &[])]
        .into_iter()
        .chain(roles.map(|role| served.sign_in(role)))
        .collect();
    let admin = &browsers[5];

    // The statuses of a stranger, a guest and the four roles. Each gets a waiting run of the admin's.
    let table = [
        ("GET /", [303, 200, 200, 200, 200, 200]),
        ("GET /inbox", [303, 200, 200, 200, 200, 200]),
        ("GET /nowhere", [303, 404, 404, 404, 404, 404]),
        ("GET /servers", [303, 403, 200, 200, 200, 200]),
        ("GET /setup/guess", [403; 6]),
        ("POST /setup/guess", [403; 6]),
        ("GET /users", [303, 403, 403, 403, 403, 200]),
        ("POST /users", [303, 403, 403, 403, 403, 422]),
        ("POST /users/remove", [303, 403, 403, 403, 403, 404]),
        ("GET JOB", [303, 200, 200, 200, 200, 200]),
        ("GET /jobs/pipeline.yml/closed", [303, 404, 200, 200, 200, 200]),
        ("POST /jobs/pipeline.yml/closed/runs", [303, 404, 403, 422, 422, 422]),
        ("POST JOB/runs", [303, 303, 403, 303, 303, 303]),
        ("GET JOB/versions", [303, 403, 200, 200, 200, 200]),
        ("GET JOB/api", [303, 200, 200, 200, 200, 200]),
        ("POST JOB/tokens", [303, 403, 403, 403, 200, 200]),
        ("POST JOB/revoke", [303, 403, 403, 403, 404, 404]),
        ("POST JOB/publish", [303, 403, 403, 403, 200, 200]),
        ("GET JOB/edit", [303, 403, 403, 403, 403, 200]),
        ("GET JOB/edit?path=../../etc/hostname", [303, 403, 403, 403, 403, 404]),
        ("POST JOB/edit", [303, 403, 403, 403, 403, 404]),
        ("GET RUN", [303, 404, 200, 200, 200, 200]),
        ("GET RUN/transcript", [303, 404, 200, 200, 200, 200]),
        ("POST RUN/answer", [303, 404, 403, 303, 303, 303]),
        ("POST RUN/cancel", [303, 404, 403, 303, 303, 303]),
        ("GET RUN/resume", [303, 403, 403, 200, 200, 200]),
        ("POST RUN/resume", [303, 403, 403, 409, 409, 409]),
        ("POST /sign-out", [303; 6]),
    ];
    for (route, expected) in table {
        let statuses = browsers.iter().enumerate().map(|(rank, browser)| {
            let (run, wait_id) =
                if route.contains("RUN") { start(admin, "open", &[]) } else { Default::default() };
            let route = route.replace("JOB", OPEN).replace("RUN", &run);
            let reply = match route.split_once(' ').unwrap() {
                ("GET", path) => browser.get(path),
                (_, path) => browser.post(path, &[("wait_id", &wait_id), ("response", "true")]),
            };
            let to_sign_in = reply
                .headers
                .get("location")
                .is_some_and(|place| place.as_bytes().starts_with(b"/sign-in"));
            assert_eq!(
                to_sign_in,
                reply.status == 303 && (rank == 0 || route.contains("sign-out")),
                "{route}"
            );
            assert_eq!(
                reply.text.contains("DEMO_READ_ONLY"),
                rank == 1 && reply.status == 403 && !route.contains("setup"),
                "{route}"
            );
            reply.status
        });
        assert_eq!(statuses.collect::<Vec<_>>(), expected, "{route}");
    }
    assert_eq!(admin.get("/").status, 303, "the session ended on the server");
}

#[test]
fn the_first_link_works_once_and_forms_need_their_own_session() {
    let project = Project::new(FILE);
    let served = project.serve(&[]);
    let link =
        served.process.await_word(&format!("{}/setup/", served.origin)).replace(&served.origin, "");
    assert!(
        served
            .stranger()
            .post(&link, &[("name", "root"), ("password", "short")])
            .text
            .contains("8 to 1000")
    );
    let mut admin = served.enter(&link, &[("name", "root"), ("password", PASSWORD)]);
    assert_eq!(
        served.stranger().post(&link, &[("name", "late"), ("password", PASSWORD)]).status,
        403
    );
    assert_eq!(served.stranger().post("/guest", &[]).status, 404);
    for next in ["//evil.example", "/\\evil.example", "https://evil.example"] {
        assert_eq!(
            served
                .stranger()
                .post("/sign-in", &[("name", "root"), ("password", PASSWORD), ("next", next)])
                .headers["location"],
            "/"
        );
    }

    admin.csrf = served.stranger().csrf;
    assert_eq!(admin.post(&format!("{OPEN}/runs"), &[]).status, 403);
    assert_eq!(project.history().len(), 0);
    project.cli("user remove", &["root"]).exits(0);
    assert_eq!(admin.get("/").status, 303);
    let guesses: Vec<_> = (0..11)
        .map(|_| served.stranger().post("/sign-in", &[("name", "x"), ("password", "guess")]).status)
        .collect();
    assert_eq!(guesses[9..], [422, 429]);
    project.assert_never_saw(PASSWORD);
}

#[test]
fn an_approver_needs_no_other_right_and_nobody_else_may_answer() {
    let project = Project::new(FILE);
    project.add_user("dana", &["--group", "finance"]);
    project.add_user("max", &["--role", "manager"]);
    let served = project.serve(&["--demo"]);
    let dana = served.sign_in("dana");
    let max = served.sign_in("max");
    let (run, wait_id) = start(&max, "closed", &[("field.Input", "{}")]);
    let answer = |browser: &Browser| {
        browser.post(&format!("{run}/answer"), &[("wait_id", &wait_id), ("response", "true")])
    };
    assert_eq!(
        [&dana, &max].map(|browser| browser.get("/inbox").text.contains(&wait_id)),
        [true, false]
    );
    assert_eq!([answer(&max).status, answer(&dana).status], [403, 303]);
    assert!(answer(&dana).text.contains("was approved by dana"));

    let guests = [(); 2].map(|()| served.enter("/guest", &[]));
    let (run, wait_id) = start(&guests[0], "open", &[]);
    assert_eq!(
        guests.each_ref().map(|guest| guest.get("/inbox").text.contains(&wait_id)),
        [true, false]
    );
    assert_eq!(guests.each_ref().map(|guest| guest.get(OPEN).text.contains(&run)), [true, false]);
    assert!((0..21).any(|_| guests[1].post(&format!("{OPEN}/runs"), &[]).status == 429));
}

#[test]
fn a_bad_form_keeps_what_was_typed_and_text_stays_text() {
    let project = Project::new(FILE);
    project.add_user("root", &["--role", "admin"]);
    let served = project.serve(&[]);
    let admin = served.sign_in("root");
    let markup = "\"><script>alert(1)</script>";
    let refused =
        admin.post(&format!("{OPEN}/runs"), &[("field.sum", "10"), ("field.note", markup)]);
    assert!(
        refused.status == 422
            && refused.text.contains("maximum of 9")
            && refused.text.contains("alert(1)")
    );
    assert!(
        refused.headers["content-security-policy"].to_str().unwrap().contains("default-src 'none'")
    );
    let fields = [("field.note", markup), ("once", "k")];
    let (run, _) = start(&admin, "open", &fields);
    assert_eq!(start(&admin, "open", &fields).0, run);
    for page in [
        refused,
        admin.get(&run),
        admin.get("/inbox"),
        admin.post(&format!("{OPEN}/tokens"), &[("name", markup)]),
    ] {
        assert!(page.text.contains("alert(1)") && !page.text.contains("<script>alert"));
    }
}

#[test]
fn the_editor_saves_only_a_valid_text_over_the_one_that_it_opened() {
    let project = Project::new(&FILE.replace('\n', "\r\n"));
    project.add_user("root", &["--role", "admin"]);
    let served = project.serve(&["--no-watch"]);
    let admin = served.sign_in("root");
    let edit = format!("{OPEN}/edit");
    let opened = field(&admin.get(&edit).text, "opened");
    let save = |text: &str| {
        admin.post(&edit, &[("path", "pipeline.yml"), ("opened", &opened), ("text", text)])
    };
    assert!(save(&FILE.replace("demo", "demmo")).text.contains(r#"data-line="3""#));
    let changed = FILE.replace("ok?", "sure?");
    assert_eq!([save(&changed).status, save(FILE).status], [303, 409]);
    assert_eq!(project.read("pipeline.yml"), changed.replace('\n', "\r\n"));
    assert!(
        admin
            .get(&format!("{OPEN}/versions"))
            .text
            .contains(r#"class="added">+   plan: [{approval: {message: sure?"#)
    );
}

#[test]
fn an_operator_cannot_stretch_one_approval_over_two_writes() {
    let project = Project::job(
        "plan: [{approval: {message: ok?, approvers: [finance]}}, {task: pay, \
         run: echo paid >> ~/ledger}]",
    );
    project.add_user("olga", &["--role", "operator"]);
    let paid = project.answer(&project.run(json!({})).waits("approval"), "true").exits(0).json();
    let served = project.serve(&[]);
    let olga = served.sign_in("olga");
    let resume = format!("/runs/{}/resume", id(&paid));
    let page = olga.get(&format!("{resume}?from=pay")).text;
    assert!(page.contains("Resume, and send them again") && page.contains("echo paid"), "{page}");
    assert_eq!(olga.post(&resume, &[("from", "pay")]).status, 409, "nothing was shown");
    assert_eq!(
        olga.post(&resume, &[("from", "pay"), ("shown", &field(&page, "shown"))]).status,
        303
    );
    project.await_run("waiting");
    assert_eq!(project.ledger(), ["paid"]);
}
