//! The limits on templates apply to both a dataset's and a custom backend's, before any load.

use crate::mock::Mock;
use crate::support::Project;

#[test]
fn a_template_that_would_crash_or_hang_is_refused() {
    let server = Mock::answering_after(0);
    let doubling = "{% for i in range(40) %}{% set n.s = n.s + n.s %}{% endfor %}";
    for (template, cause) in [
        ("{% set n = namespace(s=1) %}{% set n.s = n %}{{ n }}".to_owned(), "`n` is a namespace"),
        (format!("{{% set n = namespace(s=[1]) %}}{doubling}{{{{ n.s|list|length }}}}"), "out of fuel"),
        ("{% macro f() %}{% set a = f() %}{% endmacro %}{% set a = f() %}".to_owned(), "recursion limit"),
        (format!("{{{{ 1{} }}}}", "+1".repeat(100_000)), "more than 1000"),
    ] {
        let as_dataset = format!("dataset file {{ path = \"rows.txt\"; template = '{template}' }}");
        let as_request = format!(
            "target {{ backend = \"custom\"; framing = json; text_pointer = \"/a\"; request = '{template}' }}\n\
             dataset synthetic {{}}"
        );
        for block in [as_dataset, as_request] {
            let source = format!("scenario \"a\" {{\n{block}\nstage s {{ rate = 1; requests = 1 }}\n}}");
            let project = Project::new().file("a.bench", source).file("rows.txt", "hi");
            project.run(&format!("a.bench --url {}", server.url)).exits(2).says(cause);
        }
    }
    assert_eq!(server.connections(), 0);
}
