//! Inserts the metering filters into a template's source, on the same lines.
//!
//! `{{ a.b[i] * 2 }}` becomes `{{ ((a.b|_index )[i|_copy ]|_copy  * 2)|_copy  }}`. Literals and the other operators
//! need no filter: their results are no larger than their operands together.

use std::collections::HashSet;

use minijinja::machinery::ast::{BinOpKind, Call, CallArg, Expr, Macro, Stmt, UnaryOpKind};
use minijinja::machinery::{Token, parse, tokenize};
use minijinja::syntax::SyntaxConfig;
use minijinja::{Error, ErrorKind};

use super::metering::{COPY, INDEX, SMALL};

const MAX_TOKENS: usize = 20_000;
const MAX_TOKENS_IN_A_TAG: usize = 1_000;
/// A longer string literal is metered like a variable.
const MAX_FREE_LITERAL_BYTES: usize = 256;

pub fn with_filters(source: &str) -> Result<String, Error> {
    check_size(source)?;
    let mut rewriter = Rewriter::default();
    rewriter.statement(&parse(source, "template", SyntaxConfig::default())?);
    if let Some(problem) = rewriter.problem {
        return Err(Error::new(ErrorKind::SyntaxError, problem));
    }
    // The sort is stable, which keeps the insertions at one offset in the order of their nesting.
    rewriter.insertions.sort_by_key(|(offset, _)| *offset);
    let (mut rewritten, mut copied) = (String::new(), 0);
    for (offset, text) in &rewriter.insertions {
        rewritten.extend([&source[copied..*offset], text]);
        copied = *offset;
    }
    Ok(rewritten + &source[copied..])
}

/// For a message that quotes the rewritten source.
pub fn without_filters(message: &str) -> String {
    [COPY, INDEX, SMALL].iter().fold(message.to_owned(), |text, filter| {
        text.replace(&format!("|{filter} "), "").replace(&format!(" at `{filter}`"), "")
    })
}

fn check_size(source: &str) -> Result<(), Error> {
    let too_large = |problem: String| Err(Error::new(ErrorKind::SyntaxError, problem));
    let mut tokens_in_tag = 0;
    for (index, (token, _)) in tokenize(source, false, SyntaxConfig::default()).map_while(Result::ok).enumerate() {
        tokens_in_tag = match token {
            Token::TemplateData(_)
            | Token::VariableStart
            | Token::VariableEnd
            | Token::BlockStart
            | Token::BlockEnd => 0,
            _ => tokens_in_tag + 1,
        };
        if tokens_in_tag > MAX_TOKENS_IN_A_TAG {
            return too_large(format!("a tag has more than {MAX_TOKENS_IN_A_TAG} names, values and operators"));
        }
        if index == MAX_TOKENS {
            return too_large(format!("it has more than {MAX_TOKENS} names, values, operators and delimiters"));
        }
    }
    Ok(())
}

#[derive(Default)]
struct Rewriter<'a> {
    /// Each is a byte offset in the source, and the text to put there.
    insertions: Vec<(usize, String)>,
    /// The variables that hold a namespace, the only value that can be changed.
    namespaces: HashSet<&'a str>,
    problem: Option<String>,
}

impl<'a> Rewriter<'a> {
    fn statements(&mut self, statements: &[Stmt<'a>]) {
        statements.iter().for_each(|statement| self.statement(statement));
    }

    fn statement(&mut self, statement: &Stmt<'a>) {
        match statement {
            Stmt::EmitRaw(_) | Stmt::Continue(_) | Stmt::Break(_) => {}
            Stmt::Template(template) => self.statements(&template.children),
            Stmt::EmitExpr(emit) => match &emit.expr {
                // A recursive loop prints its output directly, unless a filter follows.
                Expr::Call(call) if is_call_of(call, "loop") => self.call(call),
                expression => self.value(expression),
            },
            Stmt::Do(statement) => self.call(&statement.call),
            Stmt::Macro(definition) => self.macro_definition(definition),
            Stmt::CallBlock(block) => {
                self.call(&block.call);
                self.macro_definition(&block.macro_decl);
            }
            Stmt::ForLoop(for_loop) => {
                self.values([&for_loop.iter].into_iter().chain(&for_loop.filter_expr));
                self.statements(&for_loop.body);
                self.statements(&for_loop.else_body);
            }
            Stmt::IfCond(branch) => {
                self.value(&branch.expr);
                self.statements(&branch.true_body);
                self.statements(&branch.false_body);
            }
            Stmt::Set(set) => self.assignment(&set.target, &set.expr),
            Stmt::WithBlock(block) => {
                block.assignments.iter().for_each(|(target, value)| self.assignment(target, value));
                self.statements(&block.body);
            }
            Stmt::SetBlock(block) => {
                self.values(&block.filter);
                self.statements(&block.body);
            }
            Stmt::AutoEscape(block) => {
                self.value(&block.enabled);
                self.statements(&block.body);
            }
            Stmt::FilterBlock(block) => {
                self.value(&block.filter);
                self.statements(&block.body);
            }
            Stmt::Block(_) | Stmt::Extends(_) | Stmt::Include(_) | Stmt::Import(_) | Stmt::FromImport(_) => {
                self.problem = Some("`block`, `extends`, `include` and `import` are not available".into());
            }
        }
    }

    fn macro_definition(&mut self, definition: &Macro<'a>) {
        self.values(&definition.defaults);
        self.statements(&definition.body);
    }

    fn assignment(&mut self, target: &Expr<'a>, value: &Expr<'a>) {
        match (target, value) {
            // A copy of a namespace could not be assigned to.
            (Expr::Var(variable), Expr::Call(call)) if is_call_of(call, "namespace") => {
                self.call(call);
                self.namespaces.insert(variable.id);
            }
            _ => self.value(value),
        }
    }

    fn values<'e>(&mut self, expressions: impl IntoIterator<Item = &'e Expr<'a>>)
    where
        'a: 'e,
    {
        expressions.into_iter().for_each(|expression| self.value(expression));
    }

    /// An expression whose whole value is used.
    fn value(&mut self, expression: &Expr<'a>) {
        self.operands(expression);
        match expression {
            Expr::Var(variable) if self.namespaces.contains(variable.id) => {
                self.problem =
                    Some(format!("`{0}` is a namespace, so only its fields can be used: `{0}.name`", variable.id));
            }
            Expr::Const(literal) if literal.value.as_str().is_none_or(|text| text.len() <= MAX_FREE_LITERAL_BYTES) => {}
            Expr::Const(_) | Expr::Var(_) | Expr::Filter(_) => self.append(expression, COPY),
            _ if is_postfix(expression) => self.append(expression, COPY),
            _ => {}
        }
    }

    /// Meters what is inside an expression. That is enough if only a field of the result is used.
    fn operands(&mut self, expression: &Expr<'a>) {
        match expression {
            Expr::Var(_) | Expr::Const(_) => {}
            Expr::GetAttr(get) => self.operands(&get.expr),
            Expr::GetItem(get) => {
                self.indexed(&get.expr);
                self.value(&get.subscript_expr);
            }
            Expr::Slice(slice) => {
                self.indexed(&slice.expr);
                self.values([&slice.start, &slice.stop, &slice.step].into_iter().flatten());
            }
            Expr::Call(call) => self.call(call),
            Expr::Filter(filter) => {
                self.values(&filter.expr);
                for (index, argument) in filter.args.iter().enumerate() {
                    self.value(argument_value(argument));
                    if is_read_for_each_item(filter.name, index, argument) {
                        self.small_argument(argument_value(argument));
                    }
                }
            }
            Expr::Test(test) => {
                self.value(&test.expr);
                for argument in test.args.iter().map(argument_value) {
                    // In `x is eq y[0]` the argument has no brackets, and needs them once it is rewritten.
                    let is_bare = argument.span().end_offset == test.span().end_offset;
                    self.insertions.extend(is_bare.then(|| (start(argument), "(".into())));
                    self.value(argument);
                    self.insertions.extend(is_bare.then(|| (end(argument), ")".into())));
                }
            }
            Expr::BinOp(operation) if matches!(operation.op, BinOpKind::Mul) => {
                self.insertions.push((start(expression), "(".into()));
                self.values([&operation.left, &operation.right]);
                self.insertions.push((end(expression), format!(")|{COPY} ")));
            }
            Expr::BinOp(operation) => self.values([&operation.left, &operation.right]),
            Expr::UnaryOp(operation) if matches!(operation.op, UnaryOpKind::Neg) => self.operands(&operation.expr),
            Expr::UnaryOp(operation) => self.value(&operation.expr),
            Expr::Compare(chain) => self.values([&chain.expr].into_iter().chain(chain.ops.iter().map(|op| &op.expr))),
            Expr::IfExpr(choice) => {
                self.values([&choice.true_expr, &choice.test_expr].into_iter().chain(&choice.false_expr))
            }
            Expr::List(list) => self.values(&list.items),
            Expr::Tuple(tuple) => self.values(&tuple.items),
            Expr::Map(map) => self.values(map.keys.iter().chain(&map.values)),
        }
    }

    fn call(&mut self, call: &Call<'a>) {
        self.operands(&call.expr);
        self.values(call.args.iter().map(argument_value));
    }

    /// An expression before `[`.
    fn indexed(&mut self, expression: &Expr<'a>) {
        let filter = match expression {
            Expr::Var(_) | Expr::Const(_) | Expr::GetAttr(_) | Expr::GetItem(_) => INDEX,
            Expr::Slice(_) | Expr::Call(_) => COPY,
            _ => return self.value(expression),
        };
        self.insertions.push((start(expression), "(".into()));
        self.operands(expression);
        self.insertions.push((end(expression), format!("|{filter} )")));
    }

    /// The limit must apply to the whole argument, and a filter after `a ~ b` would apply to `b` alone.
    fn small_argument(&mut self, argument: &Expr<'a>) {
        match argument {
            Expr::BinOp(operation) if !matches!(operation.op, BinOpKind::Mul) => {
                [&operation.left, &operation.right].into_iter().for_each(|operand| self.small_argument(operand));
            }
            Expr::IfExpr(choice) => {
                [&choice.true_expr]
                    .into_iter()
                    .chain(&choice.false_expr)
                    .for_each(|branch| self.small_argument(branch));
            }
            Expr::Tuple(tuple) => tuple.items.iter().for_each(|item| self.small_argument(item)),
            Expr::UnaryOp(_) | Expr::Compare(_) | Expr::Test(_) => {}
            _ => self.append(argument, SMALL),
        }
    }

    fn append(&mut self, expression: &Expr, filter: &str) {
        self.insertions.push((end(expression), format!("|{filter} ")));
    }
}

/// Whether the filter reads this argument again for each item or character, which minijinja does not charge for.
fn is_read_for_each_item(filter: &str, index: usize, argument: &CallArg) -> bool {
    match filter {
        "groupby" | "map" | "max" | "min" | "sort" | "sum" | "trim" | "unique" => true,
        "reject" | "rejectattr" | "select" | "selectattr" => index == 0 || !matches!(argument, CallArg::Pos(_)),
        "join" => index > 0 || !matches!(argument, CallArg::Pos(_)),
        _ => false,
    }
}

fn is_call_of(call: &Call, name: &str) -> bool {
    matches!(&call.expr, Expr::Var(function) if function.id == name)
}

fn argument_value<'e, 'a>(argument: &'e CallArg<'a>) -> &'e Expr<'a> {
    let (CallArg::Pos(value) | CallArg::Kwarg(_, value) | CallArg::PosSplat(value) | CallArg::KwargSplat(value)) =
        argument;
    value
}

/// What stands before the last `.name`, `[...]` or `(...)` of an expression that ends in one.
fn postfix_operand<'e, 'a>(expression: &'e Expr<'a>) -> Option<&'e Expr<'a>> {
    match expression {
        Expr::GetAttr(get) => Some(&get.expr),
        Expr::GetItem(get) => Some(&get.expr),
        Expr::Slice(slice) => Some(&slice.expr),
        Expr::Call(call) => Some(&call.expr),
        _ => None,
    }
}

fn is_postfix(expression: &Expr) -> bool {
    postfix_operand(expression).is_some()
}

/// In `a.b.c`, only the span of the innermost part starts at `a`.
fn start(expression: &Expr) -> usize {
    let own = expression.span().start_offset as usize;
    postfix_operand(expression).map_or(own, |operand| own.min(start(operand)))
}

fn end(expression: &Expr) -> usize {
    expression.span().end_offset as usize
}
