//! What the engine adds to a handler step, through the library.
#![allow(clippy::print_stdout, clippy::unwrap_used)]

use ratchetflow::{Application, Identity, Options, Plugins, State, Status, prepare};
use serde_json::{Value, json};
use std::time::{Duration, Instant};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The median of the runs in two seconds.
async fn time(steps: usize, handler: &str, state: State) -> Duration {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("bench.yml");
    let step = |n| {
        json!({
            "handler": handler,
            "name": format!("s{n}"),
            "arguments": {"id": {"pointer": "/payload/id"}},
        })
    };
    std::fs::write(
        &path,
        json!({"jobs": [{"name": "j", "plan": Value::from_iter((0..steps).map(step))}]})
            .to_string(),
    )
    .unwrap();
    let plugins = Plugins::default()
        .handler("write", async |input, _| Ok(input))
        .read_handler("read", async |input, _| Ok(input));
    let app = Application::open(
        &prepare(&path).unwrap(),
        Options { state, plugins, ..Options::default() },
    )
    .await
    .unwrap();
    let began = Instant::now();
    let mut times = Vec::new();
    while began.elapsed() < Duration::from_secs(2) {
        let start = Instant::now();
        assert_eq!(
            app.run("j", json!({"id": "A-1"}), &Identity::default()).await.unwrap().status,
            Status::Succeeded
        );
        times.push(start.elapsed());
    }
    app.close().await;
    times.sort();
    times[times.len() / 2]
}

#[tokio::main]
async fn main() {
    println!("| state | handler | a run of 1 step | of 10 | of 100 | each further step |");
    for (place, state) in [("memory", State::Memory), ("disk", State::BesideFile)] {
        for handler in ["read", "write"] {
            let [one, ten, hundred] = [
                time(1, handler, state.clone()).await,
                time(10, handler, state.clone()).await,
                time(100, handler, state.clone()).await,
            ];
            println!(
                "| {place} | {handler} | {one:.0?} | {ten:.0?} | {hundred:.1?} | {:.1?} |",
                (hundred - one) / 99
            );
        }
    }
}
