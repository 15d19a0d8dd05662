//! The operators and functions of an expression.

/// Declares the enum with the name of each function, so that the two cannot differ.
macro_rules! functions {
    ($($variant:ident = $name:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Function {
            $($variant,)*
        }

        impl Function {
            const ALL: &[Self] = &[$(Self::$variant,)*];

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }
        }
    };
}

functions! {
    Add = "+",
    Subtract = "-",
    Multiply = "*",
    Divide = "/",
    Power = "^",
    Less = "lt",
    AtMost = "le",
    Greater = "gt",
    AtLeast = "ge",
    Equal = "eq",
    And = "and",
    Or = "or",
    Not = "not",
    If = "if",
    Min = "min",
    Max = "max",
    Clamp = "clamp",
    Mod = "mod",
    Atan2 = "atan2",
    Floor = "floor",
    Ceil = "ceil",
    Round = "round",
    Abs = "abs",
    Signum = "signum",
    Sqrt = "sqrt",
    Exp = "exp",
    Ln = "ln",
    Sin = "sin",
    Cos = "cos",
    Tan = "tan",
    Asin = "asin",
    Acos = "acos",
    Atan = "atan",
    Sinh = "sinh",
    Cosh = "cosh",
    Tanh = "tanh",
    Asinh = "asinh",
    Acosh = "acosh",
    Atanh = "atanh",
}

impl Function {
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|function| function.name() == name)
    }

    /// The functions of one number, such as `floor` and `sin`.
    pub fn unary() -> impl Iterator<Item = Self> + Clone {
        Self::ALL.iter().copied().filter(|function| function.of_one_number().is_some())
    }

    /// Whether it is written between its two arguments.
    pub(super) fn is_operator(self) -> bool {
        matches!(self, Self::Add | Self::Subtract | Self::Multiply | Self::Divide | Self::Power)
    }

    /// A condition gives 1 or 0. NaN in any argument gives NaN, except in the branch that `if` does not take.
    pub fn apply(self, arguments: &[f64]) -> f64 {
        let truth = |holds: bool| f64::from(u8::from(holds));
        match (self, arguments) {
            (Self::If, &[0.0, _, otherwise]) => otherwise,
            (Self::If, &[condition, then, _]) if !condition.is_nan() => then,
            _ if arguments.iter().any(|argument| argument.is_nan()) => f64::NAN,
            (Self::Add, &[a, b]) => a + b,
            (Self::Subtract, &[a, b]) => a - b,
            (Self::Multiply, &[a, b]) => a * b,
            (Self::Divide, &[a, b]) => a / b,
            (Self::Power, &[a, b]) => a.powf(b),
            (Self::Less, &[a, b]) => truth(a < b),
            (Self::AtMost, &[a, b]) => truth(a <= b),
            (Self::Greater, &[a, b]) => truth(a > b),
            (Self::AtLeast, &[a, b]) => truth(a >= b),
            (Self::Equal, &[a, b]) => truth(a == b),
            (Self::And, &[a, b]) => truth(a != 0.0 && b != 0.0),
            (Self::Or, &[a, b]) => truth(a != 0.0 || b != 0.0),
            (Self::Not, &[a]) => truth(a == 0.0),
            (Self::Min, &[first, ref rest @ ..]) => rest.iter().copied().fold(first, f64::min),
            (Self::Max, &[first, ref rest @ ..]) => rest.iter().copied().fold(first, f64::max),
            (Self::Clamp, &[value, low, high]) if low <= high => value.clamp(low, high),
            (Self::Mod, &[a, b]) => a.rem_euclid(b),
            (Self::Atan2, &[a, b]) => a.atan2(b),
            (_, &[a]) => self.of_one_number().map_or(f64::NAN, |function| function(a)),
            _ => f64::NAN,
        }
    }

    fn of_one_number(self) -> Option<fn(f64) -> f64> {
        Some(match self {
            Self::Floor => f64::floor,
            Self::Ceil => f64::ceil,
            Self::Round => f64::round,
            Self::Abs => f64::abs,
            Self::Signum => f64::signum,
            Self::Sqrt => f64::sqrt,
            Self::Exp => f64::exp,
            Self::Ln => f64::ln,
            Self::Sin => f64::sin,
            Self::Cos => f64::cos,
            Self::Tan => f64::tan,
            Self::Asin => f64::asin,
            Self::Acos => f64::acos,
            Self::Atan => f64::atan,
            Self::Sinh => f64::sinh,
            Self::Cosh => f64::cosh,
            Self::Tanh => f64::tanh,
            Self::Asinh => f64::asinh,
            Self::Acosh => f64::acosh,
            Self::Atanh => f64::atanh,
            _ => return None,
        })
    }
}
