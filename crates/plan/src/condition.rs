//! Typed conditions. A missing value or unlike types is an error, never false, so that a typo
//! cannot skip an approval.

use crate::{Binding, Code, Error, Pointer, Result, Scope, kind_of};
use regex::Regex;
use serde_json::{Number, Value};
use std::{cmp::Ordering, mem::discriminant};

#[derive(Debug)]
pub enum Condition {
    /// Stops at the first false one, so `present` can guard a later comparison.
    All(Vec<Condition>),
    Any(Vec<Condition>),
    Not(Box<Condition>),
    Present(Pointer),
    Compare(Pointer, Comparison, Binding),
}

#[derive(Clone, Copy, Debug, strum::Display, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Comparison {
    Equals,
    NotEquals,
    In,
    Gt,
    Gte,
    Lt,
    Lte,
    Matches,
}

impl Condition {
    pub fn holds(&self, scope: &Scope) -> Result<bool> {
        match self {
            Self::All(conditions) => Ok(!any_is(false, conditions, scope)?),
            Self::Any(conditions) => any_is(true, conditions, scope),
            Self::Not(condition) => Ok(!condition.holds(scope)?),
            Self::Present(pointer) => Ok(pointer.find(scope).is_some()),
            Self::Compare(pointer, comparison, operand) => {
                let value = pointer.find(scope).ok_or_else(|| pointer.missing(scope))?;
                comparison.holds(&value, &operand.resolve(scope)?).map_err(|why| {
                    Error::new(
                        Code::InvalidCondition,
                        format!("`{comparison}` on {pointer}: {why}"),
                    )
                })
            }
        }
    }
}

fn any_is(wanted: bool, conditions: &[Condition], scope: &Scope) -> Result<bool> {
    for condition in conditions {
        if condition.holds(scope)? == wanted {
            return Ok(true);
        }
    }
    Ok(false)
}

impl Comparison {
    pub(crate) fn holds(self, value: &Value, operand: &Value) -> Result<bool, String> {
        match self {
            Self::Equals => equal(value, operand),
            Self::NotEquals => equal(value, operand).map(|equal| !equal),
            Self::In => contains(operand, value),
            Self::Gt => order(value, operand).map(Ordering::is_gt),
            Self::Gte => order(value, operand).map(Ordering::is_ge),
            Self::Lt => order(value, operand).map(Ordering::is_lt),
            Self::Lte => order(value, operand).map(Ordering::is_le),
            Self::Matches => match (value, operand) {
                (Value::String(text), Value::String(pattern)) => match Regex::new(pattern) {
                    Ok(pattern) => Ok(pattern.is_match(text)),
                    Err(error) => Err(error.to_string()),
                },
                _ => Err(unlike(value, operand)),
            },
        }
    }
}

/// Anything may be tested against a null operand; a null value against others is a mistake.
fn equal(value: &Value, operand: &Value) -> Result<bool, String> {
    if operand.is_null() || discriminant(value) == discriminant(operand) {
        Ok(crate::same_value(value, operand))
    } else {
        Err(unlike(value, operand))
    }
}

fn contains(list: &Value, value: &Value) -> Result<bool, String> {
    let items = list.as_array().ok_or_else(|| format!("it needs a list, not {}", kind_of(list)))?;
    match items.iter().find(|item| !item.is_null()) {
        Some(item) if items.iter().all(|item| discriminant(item) != discriminant(value)) => {
            Err(unlike(value, item))
        }
        _ => Ok(items.iter().any(|item| equal(value, item) == Ok(true))),
    }
}

fn order(value: &Value, operand: &Value) -> Result<Ordering, String> {
    let numeric = |text: &str| text.trim().parse::<Number>().is_ok();
    match (value, operand) {
        (Value::Number(a), Value::Number(b)) => Ok(match (a.as_i128(), b.as_i128()) {
            (Some(a), Some(b)) => a.cmp(&b),
            _ => a.as_f64().partial_cmp(&b.as_f64()).unwrap_or(Ordering::Equal),
        }),
        (Value::String(a), Value::String(b)) if numeric(a) || numeric(b) => {
            Err("a number is given as text, where \"9\" sorts after \"100\"; compare numbers"
                .into())
        }
        (Value::String(a), Value::String(b)) => Ok(a.cmp(b)),
        _ => Err(unlike(value, operand)),
    }
}

fn unlike(value: &Value, operand: &Value) -> String {
    format!("cannot compare {} with {}", kind_of(value), kind_of(operand))
}
