//! Declares a saved type that has the same shape as a type of the plan today.
//!
//! When the plan's type changes, its mirror stops compiling. Then write that type's two conversions by hand, and
//! leave its saved fields as they are.

use std::path::PathBuf;
use std::time::Duration;

use indexmap::IndexMap;

/// The saved form of the plan's type `T`.
pub trait Saved<T> {
    fn save(value: T) -> Self;
    fn load(self) -> T;
}

macro_rules! mirror {
    (struct $name:ident for $($plan:ident)::+ { $($(#[$attribute:meta])* $field:ident: $kind:ty),* $(,)? }) => {
        #[derive(serde::Serialize, serde::Deserialize)]
        pub struct $name {
            $($(#[$attribute])* $field: $kind,)*
        }

        impl Saved<$($plan)::+> for $name {
            fn save(value: $($plan)::+) -> Self {
                Self { $($field: Saved::save(value.$field),)* }
            }

            fn load(self) -> $($plan)::+ {
                $($plan)::+ { $($field: Saved::load(self.$field),)* }
            }
        }
    };
    ($(#[$attribute:meta])* enum $name:ident for $plan:ty {
        $($variant:ident $({ $($field:ident: $kind:ty),* })? $(($($item:ident: $item_kind:ty),*))?),* $(,)?
    }) => {
        #[derive(serde::Serialize, serde::Deserialize)]
        #[serde(rename_all = "snake_case")]
        $(#[$attribute])*
        pub enum $name {
            $($variant $({ $($field: $kind),* })? $(($($item_kind),*))?,)*
        }

        impl Saved<$plan> for $name {
            fn save(value: $plan) -> Self {
                type Plan = $plan;
                match value {
                    $(Plan::$variant $({ $($field),* })? $(($($item),*))? => {
                        Self::$variant $({ $($field: Saved::save($field)),* })? $(($(Saved::save($item)),*))?
                    })*
                }
            }

            fn load(self) -> $plan {
                type Plan = $plan;
                match self {
                    $(Self::$variant $({ $($field),* })? $(($($item),*))? => {
                        Plan::$variant $({ $($field: Saved::load($field)),* })? $(($(Saved::load($item)),*))?
                    })*
                }
            }
        }
    };
}

/// For types that are saved as they are.
macro_rules! unchanged {
    ($($kind:ty),* $(,)?) => {
        $(impl Saved<$kind> for $kind {
            fn save(value: Self) -> Self {
                value
            }

            fn load(self) -> Self {
                self
            }
        })*
    };
}

pub(super) use {mirror, unchanged};

unchanged!(bool, u32, u64, usize, f64, String, PathBuf, Duration, (u32, u32), (usize, f64));
unchanged!(IndexMap<String, String>, IndexMap<String, f64>, serde_json::Map<String, serde_json::Value>);

impl<T, S: Saved<T>> Saved<Option<T>> for Option<S> {
    fn save(value: Option<T>) -> Self {
        value.map(S::save)
    }

    fn load(self) -> Option<T> {
        self.map(S::load)
    }
}

impl<T, S: Saved<T>> Saved<Vec<T>> for Vec<S> {
    fn save(value: Vec<T>) -> Self {
        value.into_iter().map(S::save).collect()
    }

    fn load(self) -> Vec<T> {
        self.into_iter().map(S::load).collect()
    }
}

impl<T, S: Saved<T>> Saved<Box<T>> for Box<S> {
    fn save(value: Box<T>) -> Self {
        Box::new(S::save(*value))
    }

    fn load(self) -> Box<T> {
        Box::new(S::load(*self))
    }
}
