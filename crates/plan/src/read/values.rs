//! Reads templates, bindings and conditions, and checks what they refer to.

use super::item::{Fields, Item};
use super::{references::Visible, yaml::Kind};
use crate::binding::IfMissing;
use crate::condition::Comparison;
use crate::{Binding, Condition, Pointer, Template};
use serde_json::{Value, json};
use strum::VariantNames;

/// Text with actions, or `{literal: TEXT}`.
pub(super) fn template(item: Item, visible: &Visible) -> Option<Template> {
    if item.as_fields().is_some() {
        let fields = item.fields("a literal text", &["literal"])?;
        return fields.need("literal")?.text().map(Template::literal);
    }
    match Template::parse(item.text()?) {
        Ok(template) => {
            for path in template.reads() {
                visible.check(item, path);
            }
            Some(template)
        }
        Err(flaws) => {
            for flaw in flaws {
                item.error_near::<()>(&flaw.near, flaw.message, flaw.help);
            }
            None
        }
    }
}

pub(super) fn binding(item: Item, visible: &Visible) -> Option<Binding> {
    let has = |key| item.as_fields().is_some_and(|fields| fields.get(key).is_some());
    Some(match item.kind() {
        Kind::Scalar(Value::String(_)) => {
            let template = template(item, visible)?;
            match template.as_literal() {
                Some(text) => Binding::Literal(text.into()),
                None => Binding::Template(template),
            }
        }
        Kind::Scalar(_) => Binding::Literal(item.json()),
        Kind::List(_) => Binding::List(item.list(|item| binding(item, visible))?),
        Kind::Map(_) if has("pointer") => pointer_binding(item, visible)?,
        Kind::Map(_) if has("literal") => {
            Binding::Literal(item.fields("a literal", &["literal"])?.need("literal")?.json())
        }
        Kind::Map(_) => Binding::Map(item.map(|item| binding(item, visible))?),
    })
}

fn pointer_binding(item: Item, visible: &Visible) -> Option<Binding> {
    let fields = item.fields("a pointer", &["pointer", "default", "optional"])?;
    let if_missing = match (fields.get("default"), fields.read("optional", Item::flag)) {
        (Some(default), _) => IfMissing::Use(default.json()),
        (None, Some(true)) => IfMissing::LeaveOut,
        (None, _) => IfMissing::Fail,
    };
    let at = fields.need("pointer")?;
    let pointer = pointer(at)?;
    visible.check(at, &pointer.path);
    Some(Binding::Pointer(pointer, if_missing))
}

pub(super) fn pointer(item: Item) -> Option<Pointer> {
    let text = item.text()?;
    Pointer::parse(text).or_else(|| {
        let guess = text.trim_start_matches(['.', '$']).replace('.', "/");
        item.error_with("a pointer starts with `/`", &format!("did you mean `/{guess}`?"))
    })
}

pub(super) fn condition(item: Item, visible: &Visible) -> Option<Condition> {
    if item.as_text().is_some() {
        let help = "write a typed one, such as {pointer: /payload/amount, gt: 100}";
        return item.error_with("shell commands as conditions are not supported yet", help);
    }
    let tests = [Comparison::VARIANTS, &["present", "all", "any", "not"]].concat();
    let fields = item.fields("a condition", &[&tests[..], &["pointer"]].concat())?;
    let mut given = fields.all().filter(|field| tests.contains(&field.key()));
    let Some(test) = given.next() else {
        let misspelt = fields.all().any(|field| field.key() != "pointer");
        let help = format!("choose from {}", tests.join(", "));
        return if misspelt { None } else { item.error_with("this condition has no test", &help) };
    };
    let combines = matches!(test.key(), "all" | "any" | "not");
    if let Some(extra) = given.next().or(fields.get("pointer").filter(|_| combines)) {
        let message = format!("`{}` cannot stand beside `{}`", extra.key(), test.key());
        extra.error_on_key(message, Some("combine conditions with `all` or `any`".into()));
    }
    let several = || match test.list(|item| condition(item, visible))? {
        none if none.is_empty() => test.error("this list needs at least one condition"),
        some => Some(some),
    };
    match test.key() {
        "all" => several().map(Condition::All),
        "any" => several().map(Condition::Any),
        "not" => Some(Condition::Not(condition(test, visible)?.into())),
        _ => comparison(fields, test, visible),
    }
}

fn comparison(fields: Fields, test: Item, visible: &Visible) -> Option<Condition> {
    let at = fields.need("pointer")?;
    let pointer = pointer(at)?;
    let shape = visible.check(at, &pointer.path);
    let Ok(comparison) = test.key().parse::<Comparison>() else {
        let present = Condition::Present(pointer);
        return Some(if test.flag()? { present } else { Condition::Not(present.into()) });
    };
    let operand = binding(test, visible)?;
    // Where both types are known now, a trial finds what would otherwise stop a run.
    if let Binding::Literal(operand) = &operand
        && !operand.is_array()
    {
        let sample = match shape.and_then(|shape| shape["type"].as_str()) {
            Some("string") => json!(""),
            Some("number" | "integer") => json!(0),
            Some("boolean") => json!(true),
            _ => operand.clone(),
        };
        if let Err(why) = comparison.holds(&sample, operand) {
            return test.error(format!("`{comparison}` on {pointer}: {why}"));
        }
    }
    Some(Condition::Compare(pointer, comparison, operand))
}
