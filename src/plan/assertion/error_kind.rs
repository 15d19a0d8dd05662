//! The ways in which a request can fail. The names are those of the language and of the saved files.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

macro_rules! error_kinds {
    ($($(#[$doc:meta])* $variant:ident = $name:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
        pub enum ErrorKind {
            $($(#[$doc])* #[serde(rename = $name)] $variant,)*
        }

        impl ErrorKind {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }
        }
    };
}

error_kinds! {
    Connect = "connect",
    Timeout = "timeout",
    Http4xx = "http_4xx",
    Http429 = "http_429",
    Http5xx = "http_5xx",
    Disconnected = "disconnected",
    /// An error inside a reply with status 200.
    ServerError = "server_error",
    BadResponse = "bad_response",
    Empty = "empty",
    /// A whole reply that is not what its dataset's `expect` asks for.
    Invalid = "invalid",
    Cancelled = "cancelled",
    /// benchrun's own limits, such as open files.
    Client = "client",
}

impl ErrorKind {
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|kind| kind.name() == name)
    }
}
