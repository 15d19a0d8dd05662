//! What is known of one key, and the macros that declare a table of them.

use std::ops::Deref;

use super::value_type::ValueType;
use crate::compile::expression::value::{Text, Value};

pub type Table = &'static [KeyInfo];

#[derive(Clone, Copy)]
pub struct KeyInfo {
    pub name: &'static str,
    pub default: KeyDefault,
    /// One line of Markdown, as the reference shows it.
    pub help: &'static str,
    pub secrecy: Secrecy,
    pub names_file: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum KeyDefault {
    None,
    /// A value as a user would write it.
    Written(&'static str),
    /// It depends on other settings, so it is worked out where the key is read.
    Derived(&'static str),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Secrecy {
    Public,
    /// All or part of its value is secret, so no error repeats the value.
    Secret,
    /// Secret, and dropped when `--url` names another server.
    Credential,
}

pub struct Key<T: 'static, const HAS_DEFAULT: bool = false> {
    pub info: KeyInfo,
    pub value_type: &'static ValueType<T>,
}

/// A key that always has a value.
pub type Defaulted<T> = Key<T, true>;

pub const fn optional<T>(name: &'static str, value_type: &'static ValueType<T>, help: &'static str) -> Key<T> {
    Key::new(name, value_type, KeyDefault::None, help)
}

pub const fn defaulted<T>(
    name: &'static str,
    value_type: &'static ValueType<T>,
    default: &'static str,
    help: &'static str,
) -> Defaulted<T> {
    Key::new(name, value_type, KeyDefault::Written(default), help)
}

/// `default` says in words what holds when the key is left out.
pub const fn derived<T>(
    name: &'static str,
    value_type: &'static ValueType<T>,
    default: &'static str,
    help: &'static str,
) -> Key<T> {
    Key::new(name, value_type, KeyDefault::Derived(default), help)
}

impl<T, const HAS_DEFAULT: bool> Key<T, HAS_DEFAULT> {
    const fn new(
        name: &'static str,
        value_type: &'static ValueType<T>,
        default: KeyDefault,
        help: &'static str,
    ) -> Self {
        Self {
            info: KeyInfo { name, default, help, secrecy: Secrecy::Public, names_file: value_type.is_path() },
            value_type,
        }
    }

    pub const fn classed(self, secrecy: Secrecy) -> Self {
        Self { info: KeyInfo { secrecy, ..self.info }, ..self }
    }
}

impl<T> Defaulted<T> {
    pub fn default_value(&self) -> T {
        let KeyDefault::Written(written) = self.default else {
            unreachable!("only `defaulted` makes a key with a default")
        };
        (self.value_type.convert)(&Value::Text(Text::untyped(written))).expect("a default has the type of its key")
    }
}

impl<T, const HAS_DEFAULT: bool> Deref for Key<T, HAS_DEFAULT> {
    type Target = KeyInfo;

    fn deref(&self) -> &KeyInfo {
        &self.info
    }
}

pub fn names(tables: &[Table]) -> impl Iterator<Item = &'static str> + Clone {
    tables.iter().flat_map(|table| table.iter().map(|key| key.name))
}

/// Declares a constant for each key, and a table of them all. The table does not refer to the constants, so a key
/// that the compiler never reads is reported as dead code.
macro_rules! keys {
    ($(#[$doc:meta])* $table:ident { $($constant:ident: $kind:ty = $key:expr;)* }) => {
        $(pub const $constant: $kind = $key;)*
        $(#[$doc])*
        pub const $table: $crate::compile::schema::key::Table = &[$($key.info),*];
    };
}

/// As `keys!`, but each key must start with its `Secrecy`.
macro_rules! target_keys {
    ($(#[$doc:meta])* $table:ident { $($secrecy:ident $constant:ident: $kind:ty = $key:expr;)* }) => {
        $crate::compile::schema::key::keys!($(#[$doc])* $table {
            $($constant: $kind = $key.classed($crate::compile::schema::key::Secrecy::$secrecy);)*
        });
    };
}

pub(crate) use {keys, target_keys};
