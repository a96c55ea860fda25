//! A scripted model that speaks OpenAI's chat completions.

use super::{Fake, Project, Reply, Request, Value, Web, json};
use parking_lot::Mutex;

pub struct Model {
    pub web: Web,
}

impl Model {
    /// Preflight's one-token requests are answered apart from the script.
    pub fn start(script: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        Self {
            web: Web::start(
                move |request| if is_probe(request) { says("") } else { script(request) },
            ),
        }
    }

    /// The last reply repeats.
    pub fn replying(replies: impl IntoIterator<Item = Reply>) -> Self {
        let replies = Mutex::new(std::collections::VecDeque::from_iter(replies));
        Self::start(move |_| {
            let mut replies = replies.lock();
            if replies.len() > 1 { replies.pop_front().unwrap() } else { replies[0].clone() }
        })
    }

    pub fn source(&self) -> String {
        format!("{{model: m, endpoint: '{}/v1'}}", self.web.origin)
    }

    pub fn requests(&self) -> Vec<Value> {
        self.web
            .requests()
            .into_iter()
            .filter(|request| !is_probe(request))
            .map(|request| request.json)
            .collect()
    }

    /// Every tool result in the last request.
    pub fn results(&self) -> Vec<String> {
        tool_results(self.requests().last().unwrap())
    }

    /// A project with the server `s`, an agent `a` with these keys, and a job `j` with these.
    pub fn project(&self, fake: &Fake, agent: &str, job: &str) -> Project {
        let agent = agent.trim_matches('\n').replace('\n', "\n  ");
        Project::new(&format!(
            "{}agents:\n- name: a\n  source: {}\n  {agent}\n",
            super::pipeline(fake, "", job),
            self.source()
        ))
    }
}

fn is_probe(request: &Request) -> bool {
    request.json["max_tokens"] == 1 || request.json["generationConfig"]["maxOutputTokens"] == 1
}

pub fn tool_results(request: &Value) -> Vec<String> {
    let results =
        request["messages"].as_array().unwrap().iter().filter(|message| message["role"] == "tool");
    results.map(|message| message["content"].as_str().unwrap().to_owned()).collect()
}

pub fn completion(message: Value, finish_reason: &str) -> Reply {
    Reply::json(json!({
        "choices": [{"message": message, "finish_reason": finish_reason}],
        "usage": {"prompt_tokens": 90, "completion_tokens": 10},
    }))
}

pub fn says(text: &str) -> Reply {
    completion(json!({"content": text}), "stop")
}

pub fn calls<const N: usize>(calls: [(&str, Value); N]) -> Reply {
    let call = |(id, (name, arguments)): (usize, (&str, Value))| {
        json!({
            "id": format!("c{id}"),
            "type": "function",
            "function": {"name": name, "arguments": arguments.to_string()},
        })
    };
    completion(
        json!({"tool_calls": Value::from_iter(calls.into_iter().enumerate().map(call))}),
        "tool_calls",
    )
}
