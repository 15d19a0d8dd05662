//! The syntax tree. Its depth is bounded, since a run of operators is one node.

use super::source::Span;

/// A name or a string, without quotes.
#[derive(Clone, Debug)]
pub struct Word {
    pub text: String,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub enum Statement {
    Import(Word),
    Param(Entry),
    Entry(Entry),
    Block(Block),
    /// `dataset chat`
    Mention {
        keyword: Word,
        name: Word,
    },
    Rule(RuleLine),
}

/// `key = value`, or a field of a map.
#[derive(Clone, Debug)]
pub struct Entry {
    pub key: Word,
    pub value: Expr,
}

/// `keyword name = kind { body }`
#[derive(Clone, Debug)]
pub struct Block {
    pub keyword: Word,
    pub name: Option<Word>,
    pub kind: Option<Word>,
    /// All that comes before the brace.
    pub header: Span,
    pub body: Vec<Statement>,
}

#[derive(Clone, Debug)]
pub struct RuleLine {
    pub verb: Verb,
    pub every: Option<Expr>,
    pub condition: Expr,
    pub span: Span,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    Assert,
    Require,
    Abort,
}

#[derive(Clone, Debug)]
pub struct Expr {
    pub form: ExprKind,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub enum ExprKind {
    /// As written, with any suffix.
    Number(String),
    Text(String),
    /// A string from outside the language, which may spell a number and may hold `${VAR}`.
    Setting(String),
    /// A string from outside the language that is taken as it is.
    Argument(String),
    /// A name, a call, or several joined by dots.
    Path(Vec<Segment>),
    List(Vec<Expr>),
    Map(Vec<Entry>),
    Negative(Box<Expr>),
    Not(Box<Expr>),
    /// Operators of one precedence, applied from the left.
    Chain(Box<Expr>, Vec<(Operator, Expr)>),
}

#[derive(Clone, Debug)]
pub struct Segment {
    pub name: Word,
    pub arguments: Option<Vec<Expr>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Or,
    And,
    Less,
    AtMost,
    Greater,
    AtLeast,
    Equal,
    Unequal,
    Range,
    Add,
    Subtract,
    Multiply,
    Divide,
    Power,
}

impl Statement {
    /// Where to point when the statement as a whole is not allowed where it stands.
    pub fn span(&self) -> Span {
        match self {
            Self::Import(word) => word.span.clone(),
            Self::Param(entry) | Self::Entry(entry) => entry.key.span.clone(),
            Self::Block(block) => block.header.clone(),
            Self::Mention { keyword, name } => keyword.span.to(&name.span),
            Self::Rule(rule) => rule.span.clone(),
        }
    }
}

impl Verb {
    pub fn keyword(self) -> &'static str {
        match self {
            Self::Assert => "assert",
            Self::Require => "require",
            Self::Abort => "abort if",
        }
    }
}

impl Expr {
    pub fn name(word: Word) -> Self {
        Self { span: word.span.clone(), form: ExprKind::Path(vec![Segment { name: word, arguments: None }]) }
    }

    /// The name, if the expression is a single name.
    pub fn as_name(&self) -> Option<&Word> {
        match &self.form {
            ExprKind::Path(segments) => match segments.as_slice() {
                [Segment { name, arguments: None }] => Some(name),
                _ => None,
            },
            _ => None,
        }
    }
}
