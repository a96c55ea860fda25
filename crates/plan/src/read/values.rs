//! Reads templates, bindings and conditions, and checks what they refer to.

use super::item::{Fields, Item};
use super::{references::Visible, yaml::Kind, yaml::Origin};
use crate::binding::IfMissing;
use crate::condition::Comparison;
use crate::{Binding, Command, Condition, Pointer, Template, format, template::Options};
use serde_json::{Value, json};
use strum::VariantNames;

/// Text with actions, or `{literal: TEXT}`.
pub(super) fn template(item: Item, visible: &Visible) -> Option<Template> {
    read_template(item, visible, false)
}

pub(super) fn command(item: Item, visible: &Visible) -> Option<Command> {
    checked_command(read_template(item, visible, true)?, item)
}

/// A command whose text is in the file that `item` names.
pub(super) fn command_from(text: &str, item: Item, visible: &Visible) -> Option<Command> {
    checked_command(template_from(text, item, visible, true)?, item)
}

fn checked_command(template: Template, item: Item) -> Option<Command> {
    if template.source().contains('\0') {
        return item.error("a command cannot hold a NUL");
    }
    Command::new(template).map_or_else(|why| item.error_near("{{", why, None), Some)
}

fn read_template(item: Item, visible: &Visible, is_command: bool) -> Option<Template> {
    match item.origin() {
        Origin::Mention { written, .. } => template_from(written, item, visible, is_command),
        Origin::Var => item.text().map(Template::literal),
        Origin::File if item.as_fields().is_some() => {
            let literal = item.fields(&format::LITERAL)?.need("literal")?;
            literal
                .json_as_written()
                .as_str()
                .map(Template::literal)
                .or_else(|| literal.expected("text"))
        }
        // `run: true` can only mean the command.
        Origin::File if is_command => template_from(&item.text_as_typed()?, item, visible, true),
        Origin::File => template_from(item.text()?, item, visible, false),
    }
}

pub(super) fn template_from(
    text: &str,
    item: Item,
    visible: &Visible,
    is_command: bool,
) -> Option<Template> {
    match Template::parse(text, Options { vars: item.vars(), is_command }) {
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
    binding_with(item, visible, &mut |_| None)
}

pub(super) fn map_binding(item: Item, visible: &Visible) -> Option<Binding> {
    item.as_fields().or_else(|| item.expected("a map"))?;
    binding(item, visible)
}

/// `special` gets the first look at each value, and may claim it.
pub(super) fn binding_with(
    item: Item,
    visible: &Visible,
    special: &mut dyn FnMut(Item) -> Option<Binding>,
) -> Option<Binding> {
    let is_data = match item.origin() {
        Origin::File => false,
        Origin::Mention { written, unset } => unset.is_none() && !written.contains("{{"),
        Origin::Var => true,
    };
    if let Some(claimed) = if is_data { Some(Binding::Literal(item.json())) } else { special(item) }
    {
        return Some(claimed);
    }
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
        Kind::List(_) => Binding::List(item.list(|item| binding_with(item, visible, special))?),
        Kind::Map(_) if has("pointer") => pointer_binding(item, visible)?,
        Kind::Map(_) if has("literal") => {
            Binding::Literal(item.fields(&format::LITERAL)?.need("literal")?.json_as_written())
        }
        Kind::Map(_) => Binding::Map(item.map(|item| binding_with(item, visible, special))?),
    })
}

fn pointer_binding(item: Item, visible: &Visible) -> Option<Binding> {
    pointer_binding_with(item, |at, pointer| {
        visible.check(at, &pointer.path);
    })
}

/// `check` gets the pointer and its place, and may change it.
pub(super) fn pointer_binding_with(
    item: Item,
    check: impl FnOnce(Item, &mut Pointer),
) -> Option<Binding> {
    let fields = item.fields(&format::POINTER)?;
    let if_missing = match (fields.get("default"), fields.read("optional", Item::flag)) {
        (Some(default), _) => IfMissing::Use(default.json()),
        (None, Some(true)) => IfMissing::LeaveOut,
        (None, _) => IfMissing::Fail,
    };
    let at = fields.need("pointer")?;
    let mut pointer = pointer(at)?;
    check(at, &mut pointer);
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
    let tests = [Comparison::VARIANTS, &["present", "all", "any", "not"]].concat();
    let fields = item.fields(&format::CONDITION)?;
    if let Some(run) = fields.get("run") {
        return run.error("a command can only be a step's whole `when`");
    }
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
    // A forgotten operand would make the condition false for ever, and so skip its step.
    if test.is_blank() {
        return test
            .error_with("this test has nothing to compare with", "to mean null, write `null`");
    }
    let operand = binding(test, visible)?;
    if matches!(&operand, Binding::List(items) if items.is_empty()) && test.key() == "in" {
        return test.error("nothing is in an empty list");
    }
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
