//! An expression as a typed tree.

use std::fmt;

use super::function::Function;

/// The nodes are kept in postfix order, so that a long sum needs no recursion to walk, copy or drop.
#[derive(Clone, Debug, PartialEq)]
pub struct Expr(pub(super) Vec<Node>);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Node {
    Number(f64),
    Variable(usize),
    /// Its arguments are this many of the subtrees before it.
    Call(Function, usize),
}

impl Expr {
    pub fn number(value: f64) -> Self {
        Self(vec![Node::Number(value)])
    }

    pub fn variable(index: usize) -> Self {
        Self(vec![Node::Variable(index)])
    }

    pub fn call(function: Function, arguments: impl IntoIterator<Item = Self>) -> Self {
        let mut arguments = arguments.into_iter();
        let Some(Self(mut nodes)) = arguments.next() else { return Self::number(f64::NAN) };
        let mut count = 1;
        for argument in arguments {
            nodes.extend(argument.0);
            count += 1;
        }
        nodes.push(Node::Call(function, count));
        Self(nodes)
    }

    /// How many numbers, variables and calls it has.
    pub fn size(&self) -> usize {
        self.0.len()
    }

    /// Works out a value for each node from those of its arguments, and gives the root's.
    pub(super) fn fold<T>(&self, mut visit: impl FnMut(Node, &[T]) -> T) -> T {
        let mut stack = Vec::with_capacity(8);
        for &node in &self.0 {
            let first_argument = stack.len() - node.arity();
            let value = visit(node, &stack[first_argument..]);
            stack.truncate(first_argument);
            stack.push(value);
        }
        stack.pop().expect("a tree has a root")
    }
}

impl Node {
    pub(super) fn arity(self) -> usize {
        match self {
            Self::Call(_, arity) => arity,
            Self::Number(_) | Self::Variable(_) => 0,
        }
    }
}

/// In meval's syntax, fully parenthesised, with the variables `x0`, `x1` and so on.
impl fmt::Display for Expr {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        // What stands before each leaf, innermost first. Joining the subtrees' texts would take quadratic time.
        let mut prefixes = vec![Vec::new(); self.0.len()];
        let mut position = 0;
        self.fold(|node, first_leaves: &[usize]| {
            position += 1;
            let (Node::Call(function, _), [first, others @ ..]) = (node, first_leaves) else { return position - 1 };
            let (name, separator) = if function.is_operator() { ("", function.name()) } else { (function.name(), ",") };
            prefixes[*first].extend(["(", name]);
            others.iter().for_each(|&leaf| prefixes[leaf].push(separator));
            *first
        });
        for (node, prefix) in self.0.iter().zip(prefixes) {
            prefix.into_iter().rev().try_for_each(|text| formatter.write_str(text))?;
            match node {
                Node::Number(value) if value.is_nan() => formatter.write_str("(0/0)")?,
                Node::Number(value) if value.is_infinite() => write!(formatter, "({}/0)", value.signum())?,
                Node::Number(value) => write!(formatter, "({value:?})")?,
                Node::Variable(index) => write!(formatter, "x{index}")?,
                Node::Call(..) => formatter.write_str(")")?,
            }
        }
        Ok(())
    }
}
