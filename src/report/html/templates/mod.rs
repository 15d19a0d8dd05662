//! The templates of the pages, and how a view fills one.

use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{Environment, UndefinedBehavior};
use serde::Serialize;

use crate::report::style::printable_char;

const TEMPLATES: [(&str, &str); 8] = [
    ("page.html", include_str!("page.html")),
    ("section.html", include_str!("section.html")),
    ("comparison.html", include_str!("comparison.html")),
    ("parts.html", include_str!("parts.html")),
    ("style.css", include_str!("style.css")),
    ("hover.js", include_str!("hover.js")),
    ("history.html", include_str!("../history/history.html")),
    ("history.css", include_str!("../history/history.css")),
];

pub fn templates() -> Environment<'static> {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    let syntax = SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build();
    environment.set_syntax(syntax.expect("the default delimiters are valid"));
    for (name, source) in TEMPLATES {
        environment.add_template(name, source).expect("the built-in templates are valid");
    }
    environment
}

/// The templates escape all markup. What they leave, control characters, goes here.
pub fn fill(templates: &Environment, name: &str, view: &impl Serialize) -> String {
    let html = templates.get_template(name).and_then(|template| template.render(Serde(view)));
    // A slash needs no escape, and there is one in every rate.
    let html = html.expect("the built-in templates fit their views").replace("&#x2f;", "/");
    html.chars().map(|character| if character == '\n' { character } else { printable_char(character) }).collect()
}
