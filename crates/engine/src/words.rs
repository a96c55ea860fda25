//! Values as people read them, on a terminal and on a page alike.

use ratchetflow_store::Millis;
use serde_json::Value;

/// Spells out what could redraw a terminal or reorder a line, and so disguise an approval.
pub fn plain(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for letter in text.replace("\r\n", "\n").chars() {
        let reorders = matches!(letter, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        match reorders || letter.is_control() && !matches!(letter, '\n' | '\t') {
            true => safe.push_str(&format!("\\u{:04x}", letter as u32)),
            false => safe.push(letter),
        }
    }
    safe
}

/// One line of at most `width` characters.
pub fn brief(text: &str, width: usize) -> String {
    let line = text.chars().map(|letter| if letter.is_whitespace() { ' ' } else { letter });
    let more = text.chars().nth(width).is_some();
    plain(&line.take(width).chain(more.then_some('…')).collect::<String>())
}

/// Text as it is, and anything else as JSON.
pub fn readable(value: &Value) -> String {
    value.as_str().map_or_else(|| format!("{value:#}"), str::to_owned)
}

/// `3ms`, `1.2s`, `4m05s`.
pub fn duration(milliseconds: u64) -> String {
    match (milliseconds, milliseconds / 1000) {
        (..1000, _) => format!("{milliseconds}ms"),
        (_, ..60) => format!("{:.1}s", milliseconds as f64 / 1000.0),
        (_, seconds @ ..3600) => format!("{}m{:02}s", seconds / 60, seconds % 60),
        (_, seconds) => format!("{}h{:02}m", seconds / 3600, seconds / 60 % 60),
    }
}

/// RFC 3339, in UTC.
pub fn timestamp(at: Millis) -> String {
    format!("{:.3}", jiff::Timestamp::from_millisecond(at).unwrap_or_default())
}
