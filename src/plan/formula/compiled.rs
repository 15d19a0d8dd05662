//! An expression that is ready to evaluate. This is the only module that knows meval.

use std::str::FromStr;

use meval::tokenizer::{Operation, Token};
use meval::{ContextProvider, FuncEvalError};

use super::function::Function;
use super::range::Range;
use super::tree::{Expr, Node};

#[derive(Clone, Debug)]
pub struct Formula {
    tree: Expr,
    compiled: meval::Expr,
}

impl Formula {
    pub fn new(tree: Expr) -> Self {
        let compiled = tree.to_string().parse().expect("a tree prints in meval's syntax");
        Self { tree, compiled }
    }

    pub fn constant(value: f64) -> Self {
        Self::new(Expr::number(value))
    }

    pub fn tree(&self) -> &Expr {
        &self.tree
    }

    /// NaN stands for a result that is not a number, and no function hides one.
    pub fn evaluate(&self, variables: &[f64]) -> f64 {
        self.compiled.eval_with_context(Variables(variables)).unwrap_or(f64::NAN)
    }

    /// A range that holds every value that it can take while each variable stays in its own.
    pub fn range(&self, variables: &[Range]) -> Range {
        self.tree.fold(|node, arguments| match node {
            Node::Number(value) => Range::point(value),
            Node::Variable(index) => variables.get(index).copied().unwrap_or(Range::ANY),
            Node::Call(function, _) => Range::of_call(function, arguments),
        })
    }

    pub fn is_constant(&self) -> bool {
        !self.tree.0.iter().any(|node| matches!(node, Node::Variable(_)))
    }

    /// Whether it is one variable with no arithmetic.
    pub fn is_variable(&self) -> bool {
        matches!(self.tree.0[..], [Node::Variable(_)])
    }
}

impl PartialEq for Formula {
    fn eq(&self, other: &Self) -> bool {
        self.tree == other.tree
    }
}

/// Reads meval's syntax, as [`Expr`] prints it.
impl TryFrom<String> for Formula {
    type Error = String;

    fn try_from(source: String) -> Result<Self, String> {
        // meval panics on input that is only white space.
        let parsed =
            meval::Expr::from_str(source.trim()).map_err(|error| format!("bad formula `{source}`: {error}"))?;
        tree_of(&parsed).map(Self::new).ok_or_else(|| format!("bad formula `{source}`: it has an unknown name"))
    }
}

fn tree_of(postfix: &[Token]) -> Option<Expr> {
    let mut stack: Vec<Expr> = Vec::new();
    for token in postfix {
        let (function, arity) = match token {
            Token::Number(value) => {
                stack.push(Expr::number(*value));
                continue;
            }
            Token::Var(name) => {
                stack.push(Expr::variable(variable_index(name)?));
                continue;
            }
            Token::Unary(Operation::Minus) => {
                stack.insert(stack.len().checked_sub(1)?, Expr::number(0.0));
                (Function::Subtract, 2)
            }
            Token::Binary(Operation::Plus) => (Function::Add, 2),
            Token::Binary(Operation::Minus) => (Function::Subtract, 2),
            Token::Binary(Operation::Times) => (Function::Multiply, 2),
            Token::Binary(Operation::Div) => (Function::Divide, 2),
            Token::Binary(Operation::Pow) => (Function::Power, 2),
            Token::Binary(Operation::Rem) => (Function::Mod, 2),
            Token::Func(name, arity) => (Function::named(name)?, (*arity)?),
            _ => return None,
        };
        let arguments = stack.split_off(stack.len().checked_sub(arity)?);
        // Negative and infinite numbers print as arithmetic, and must read back as the numbers that they were.
        let number = |argument: &Expr| if let [Node::Number(value)] = argument.0[..] { Some(value) } else { None };
        stack.push(match arguments.iter().map(number).collect::<Option<Vec<f64>>>() {
            Some(numbers) => Expr::number(function.apply(&numbers)),
            None => Expr::call(function, arguments),
        });
    }
    stack.pop()
}

fn variable_index(name: &str) -> Option<usize> {
    name.strip_prefix('x')?.parse().ok()
}

/// Replaces meval's own context, which is not `Send` and whose `min` and `max` hide NaN.
struct Variables<'a>(&'a [f64]);

impl ContextProvider for Variables<'_> {
    fn get_var(&self, name: &str) -> Option<f64> {
        self.0.get(variable_index(name)?).copied()
    }

    fn eval_func(&self, name: &str, arguments: &[f64]) -> Result<f64, FuncEvalError> {
        Function::named(name).map(|function| function.apply(arguments)).ok_or(FuncEvalError::UnknownFunction)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn value(source: &str, variables: &[f64]) -> f64 {
        Formula::try_from(source.to_owned()).unwrap().evaluate(variables)
    }

    #[test]
    fn evaluates_a_step() {
        let step = "min(40,(20+(20*floor((x0/300)))))";
        assert_eq!([299.9, 300.0, 900.0].map(|t| value(step, &[t])), [20.0, 40.0, 40.0]);
    }

    #[test]
    fn only_an_untaken_branch_hides_nan() {
        assert!(value("min(40,(0/0))", &[]).is_nan());
        assert!(value("lt((0/0),1)", &[]).is_nan());
        assert!(value("if((0/0),1,2)", &[]).is_nan());
        assert_eq!(value("if(0,clamp(1,3,2),5)", &[]), 5.0);
        assert_eq!(value("if(gt(x0,0),(1/x0),5)", &[0.0]), 5.0);
    }

    #[test]
    fn every_number_survives_as_a_literal() {
        for number in [0.0, -2.5, 1e-9, 1e300, 0.1 + 0.2, f64::INFINITY, f64::NEG_INFINITY] {
            assert_eq!(Formula::constant(number).evaluate(&[]), number);
        }
    }

    #[test]
    fn a_tree_reads_back_from_its_text() {
        let sum = Expr::call(Function::Add, [Expr::variable(0), Expr::number(-2.5)]);
        let tree = Expr::call(Function::Min, [sum, Expr::number(f64::INFINITY), Expr::variable(1)]);
        assert_eq!(tree.to_string(), "min((x0+(-2.5)),(1/0),x1)");
        assert_eq!(Formula::try_from(tree.to_string()).unwrap().tree(), &tree);
    }

    #[test]
    fn blank_source_is_an_error() {
        assert!(Formula::try_from(" ".to_owned()).is_err());
    }
}
