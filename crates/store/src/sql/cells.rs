//! Rust's values as the cells of a row, and back.

use super::{Cell, FromCell, FromRow, Owned, Row, ToCell, damaged};
use ratchetflow_plan::Result;
use serde::{Serialize, de::DeserializeOwned};
use std::borrow::Cow;

/// The time at which the statement runs.
pub(crate) struct Now;

impl ToCell for Now {
    fn to_cell(&self) -> Cell<'_> {
        Cell::Integer(crate::now())
    }

    fn to_owned_param(&self) -> Owned {
        Box::new(Self)
    }
}

/// A column of JSON text.
pub(crate) struct Json<T>(pub(crate) T);

impl<T: Serialize> ToCell for Json<T> {
    fn to_cell(&self) -> Cell<'_> {
        match serde_json::to_string(&self.0).expect("stored types have only text keys") {
            null if null == "null" => Cell::Null,
            text => Cell::Text(text.into()),
        }
    }
}

impl<T: DeserializeOwned> FromCell for Json<T> {
    fn from_cell(cell: Cell<'static>) -> Result<Self> {
        let text = Option::<String>::from_cell(cell)?;
        from_json(text.as_deref().unwrap_or("null")).map(Json)
    }
}

/// Reads what we wrote ourselves. Wrapping a value for storage nests it a little deeper than the
/// limit that it was parsed under, and whatever was stored must open.
pub fn from_json<T: DeserializeOwned>(text: &str) -> Result<T> {
    let mut deserializer = serde_json::Deserializer::from_str(text);
    deserializer.disable_recursion_limit();
    T::deserialize(&mut deserializer).map_err(damaged)
}

impl ToCell for i64 {
    fn to_cell(&self) -> Cell<'_> {
        Cell::Integer(*self)
    }
}

impl FromCell for i64 {
    fn from_cell(cell: Cell<'static>) -> Result<Self> {
        let Cell::Integer(number) = cell else { return Err(damaged("a number is missing")) };
        Ok(number)
    }
}

impl ToCell for bool {
    fn to_cell(&self) -> Cell<'_> {
        Cell::Integer((*self).into())
    }
}

impl FromCell for bool {
    fn from_cell(cell: Cell<'static>) -> Result<Self> {
        i64::from_cell(cell).map(|number| number != 0)
    }
}

impl ToCell for Cell<'_> {
    fn to_cell(&self) -> Cell<'_> {
        match self {
            Self::Text(text) => Cell::Text(Cow::Borrowed(text)),
            other => other.clone(),
        }
    }
}

impl ToCell for &str {
    fn to_cell(&self) -> Cell<'_> {
        Cell::Text(Cow::Borrowed(self))
    }
}

impl ToCell for String {
    fn to_cell(&self) -> Cell<'_> {
        Cell::Text(self.into())
    }
}

impl FromCell for String {
    fn from_cell(cell: Cell<'static>) -> Result<Self> {
        let Cell::Text(text) = cell else { return Err(damaged("a text is missing")) };
        Ok(text.into_owned())
    }
}

impl ToCell for Option<String> {
    fn to_cell(&self) -> Cell<'_> {
        self.as_ref().map_or(Cell::Null, ToCell::to_cell)
    }
}

impl ToCell for Option<i64> {
    fn to_cell(&self) -> Cell<'_> {
        self.map_or(Cell::NoInteger, Cell::Integer)
    }
}

impl<T: FromCell> FromCell for Option<T> {
    fn from_cell(cell: Cell<'static>) -> Result<Self> {
        if matches!(cell, Cell::Null) { Ok(None) } else { T::from_cell(cell).map(Some) }
    }
}

impl<T: FromCell> FromRow for T {
    fn from_row(row: &mut Row) -> Result<Self> {
        row.next()
    }
}

macro_rules! tuple_rows {
    ($(($($column:ident),+))*) => {$(
        impl<$($column: FromCell),+> FromRow for ($($column,)+) {
            fn from_row(row: &mut Row) -> Result<Self> {
                Ok(($(row.next::<$column>()?,)+))
            }
        }
    )*};
}
tuple_rows!((A, B)(A, B, C));

/// Declares an enum that is stored, serialized and displayed by its snake-case names.
macro_rules! named_enum {
    ($(#[$meta:meta])* pub enum $name:ident $variants:tt) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
        #[derive(strum::Display, strum::EnumString, strum::IntoStaticStr, strum::VariantNames)]
        #[serde(rename_all = "snake_case")]
        #[strum(serialize_all = "snake_case")]
        pub enum $name $variants

        impl $crate::sql::ToCell for $name {
            fn to_cell(&self) -> $crate::sql::Cell<'_> {
                $crate::sql::Cell::Text(<&str>::from(self).into())
            }
        }

        impl $crate::sql::FromCell for $name {
            fn from_cell(cell: $crate::sql::Cell<'static>) -> ratchetflow_plan::Result<Self> {
                let name: String = $crate::sql::FromCell::from_cell(cell)?;
                name.parse().map_err($crate::sql::damaged)
            }
        }
    };
}
pub(crate) use named_enum;
