//! Reads a model's `source`, and knows the providers' addresses.

use super::item::{Fields, Item};
use super::servers::{variable_name, whole_setting};
use crate::{Model, OutputMode, Sampling, Setting, Wire, check_endpoint, format};

/// Prefix, wire format, base URL and the key's variable.
const PROVIDERS: [(&str, Wire, &str, Option<&str>); 8] = [
    ("openai", Wire::OpenAi, "https://api.openai.com/v1/", Some("OPENAI_API_KEY")),
    ("openrouter", Wire::OpenAi, "https://openrouter.ai/api/v1/", Some("OPENROUTER_API_KEY")),
    ("anthropic", Wire::Anthropic, "https://api.anthropic.com/v1/", Some("ANTHROPIC_API_KEY")),
    ("groq", Wire::OpenAi, "https://api.groq.com/openai/v1/", Some("GROQ_API_KEY")),
    ("together", Wire::OpenAi, "https://api.together.xyz/v1/", Some("TOGETHER_API_KEY")),
    (
        "gemini",
        Wire::Gemini,
        "https://generativelanguage.googleapis.com/v1beta/",
        Some("GEMINI_API_KEY"),
    ),
    ("ollama", Wire::OpenAi, "http://localhost:11434/v1/", None),
    ("lmstudio", Wire::OpenAi, "http://localhost:1234/v1/", None),
];

/// `owner` has the `source`, or would have.
pub(super) fn read(owner: Fields, default: Option<Item>) -> Option<Model> {
    let source =
        owner.get("source").map_or(Some(None), |item| item.fields(&format::SOURCE).map(Some))?;
    let get = |key| source.and_then(|source| source.get(key));
    let named = get("model")
        .or(default)
        .or_else(|| owner.item.error("an agent needs `source.model`, or `defaults.model`"))?;
    let name = named.text()?;
    if name.starts_with('@') {
        return named.error("CLI-backed models are not supported");
    }
    let known = name.split_once('/').and_then(|(prefix, rest)| of_provider(prefix, rest));
    let allow_insecure_http = get("allow_insecure_http").and_then(Item::flag).unwrap_or(false);
    let mut model = match (known, get("endpoint").map(|item| endpoint(item, allow_insecure_http))) {
        (Some(model), None) => model,
        (Some(model), Some(endpoint)) => Model { endpoint: endpoint?, ..model },
        (None, Some(endpoint)) => compatible(name, endpoint?),
        (None, None) => {
            let prefixes = PROVIDERS.map(|provider| provider.0).join("/, ");
            return named.error_with(
                "this model names no known provider",
                &format!("give it an `endpoint`, or start it with one of {prefixes}/"),
            );
        }
    };
    model.allow_insecure_http = allow_insecure_http;
    model.api_key_env = get("api_key_env").and_then(variable_name).or(model.api_key_env);
    model.string_tool_choice =
        get("string_tool_choice").and_then(Item::flag).unwrap_or(model.string_tool_choice);
    Some(model)
}

pub(super) fn of_provider(prefix: &str, name: &str) -> Option<Model> {
    let (_, wire, url, key) = PROVIDERS.into_iter().find(|provider| provider.0 == prefix)?;
    Some(Model {
        wire,
        api_key_env: key.map(str::to_owned),
        string_tool_choice: key.is_none(),
        ..compatible(name, Setting::Text(url.to_owned()))
    })
}

/// One that speaks OpenAI's chat completions, with no key.
pub(super) fn compatible(name: &str, endpoint: Setting) -> Model {
    Model {
        wire: Wire::OpenAi,
        name: name.to_owned(),
        endpoint,
        allow_insecure_http: false,
        api_key_env: None,
        string_tool_choice: false,
        name_env: None,
        output_mode: OutputMode::Prompt,
        request_timeout: std::time::Duration::from_mins(10),
    }
}

pub(super) fn sampling<'d>(get: impl Fn(&str) -> Option<Item<'d>>) -> Sampling {
    let number = |key, most: f64| {
        let item = get(key)?;
        item.typed()
            .as_f64()
            .filter(|n| (0.0..=most).contains(n))
            .or_else(|| item.expected(&format!("a number from 0 to {most}")))
    };
    Sampling {
        temperature: number("temperature", 2.0),
        top_p: number("top_p", 1.0),
        max_tokens: get("max_tokens").and_then(|item| item.integer(1..=10_000_000)),
        reasoning_effort: get("reasoning_effort")
            .and_then(|item| item.word(&["low", "medium", "high"])),
    }
}

pub(super) fn endpoint(item: Item, allow_insecure_http: bool) -> Option<Setting> {
    match whole_setting(item)? {
        Setting::Text(url) if let Err(why) = check_endpoint(&url, allow_insecure_http) => {
            item.error(why)
        }
        setting => Some(setting),
    }
}
