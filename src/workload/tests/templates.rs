//! Templates: what they can do, and the limits on them.

use minijinja::{Environment, Value, context};

use super::*;

fn variables() -> Value {
    let message = |role, content| context! { role, content };
    context! { prompt => "Hi there", n => 3, messages => vec![message("system", "s"), message("user", "a"), message("user", "b")] }
}

/// On a thread with the stack of the engine's threads.
fn render(source: &str) -> Result<String, String> {
    let compile_and_render = || Template::compile(source, |_| {})?.render(variables());
    let thread = std::thread::Builder::new().stack_size(2 << 20);
    let rendered = std::thread::scope(|scope| thread.spawn_scoped(scope, compile_and_render).unwrap().join().unwrap());
    rendered.map_err(|error: TemplateError| error.to_string())
}

#[track_caller]
fn assert_stopped(source: &str, cause: &str) {
    let outcome = render(source).map(|text| text.len());
    assert!(outcome.as_ref().is_err_and(|error| error.contains(cause)), "{source:.200}: {outcome:.300?}");
}

#[test]
fn a_template_sees_a_row_as_data() {
    let folder = Folder::new();
    let path = folder.file("rows.csv", "Export\nTitle;Body Text\n<b>;{{ 7 * 7 }}\n");
    let with = |template: &str| Source::File(FileSource { template: Some(template.into()), ..file(path.clone()) });
    assert_eq!(texts(with("{{ row.title }}: {{ row.body_text }}")), ["<b>: {{ 7 * 7 }}"]);
    assert_eq!(texts(with("{{ row['Body Text'] }}{% if row.extra %}!{% endif %}")), ["{{ 7 * 7 }}"]);
    assert_refused(with("{{ row.titel }}"), "fields found: `Title`, `Body Text`\nfields expected: `titel`");
    assert_refused(with("{% set a = 'a' * 100000 %}{% for b in range(999) %}{{ a }}{% endfor %}"), "out of fuel");
    assert_refused(with("{{ row.title"), "`template` does not compile");
    assert_refused(with("{{ title }}"), "`template` uses `title`; a row's fields are written `row.title`");
}

#[test]
fn metering_does_not_change_what_a_template_prints() {
    for source in [
        "{{ messages[0].content[0] }} {{ messages.1['role'][1:][::-1] }} {{ (messages)[-1].role }} {{ 'é日本'[1] }}",
        "{{ -n * 2 + 1 }} {{ 2 * n ** 2 / 3 * 4 }} {{ (n + 1) * -(n * 2) }} {{ [prompt] * 2 }} {{ (1, n) * 2 }} {{ -(messages[1:]|length) }}",
        "{{ n is odd }} {{ n is not divisibleby n }} {{ 's' is eq messages[0].content }} {{ n is in [n * 1] }} {{ 1 < n < 4 }}",
        "{{ missing is defined }} {{ missing|default(prompt|upper) }} {{ n if missing }} {{ range(3)[n - 1]if n else 0 }}{{n-}} .",
        "{{ messages|selectattr('role', 'eq', 'user')|map(attribute='con' ~ 'tent')|join(prompt) }} {{ ' a'|trim }}",
        "{% for group in messages|groupby('role') %}{{ group.grouper }}{{ group.list|length }}{% endfor %}",
        "{% for key, value in messages[0]|items if value %}{{ loop.cycle(key, value) }}{{ loop.index }}{% else %}-{% endfor %}",
        "{{ messages }} {{ messages[0] == {'content': 's', 'role': 'system'} }} {{ 'role' in messages[0] }} {{ dict(**messages[0]) }}",
        "{{ '%(a)s%(a)s'|format(a=n) }} {{ range(3)|batch(2, 0) }} {{ prompt is startingwith 'Hi' }} {{ prompt is endingwith 'Hi' }}",
        "{% for item in [[[]], []] recursive %}<{{ loop(item) }}>{% endfor %}",
        "{% set all = namespace(text='') %}{% for m in messages %}{% set all.text = all.text ~ m.role %}{% endfor %}{{ all.text }}",
        "{% macro tag(name, end=n) %}{{ name }}{{ caller() }}{{ end }}{% endmacro %}{% call tag(*[prompt]) %}{{ n }}{% endcall %}",
        "{% macro down(k) %}{{ k }}{{ down(k - 1) if k }}{% endmacro %}{{ down(8) }}",
        "{% filter upper %}{{ prompt }}{% endfilter %}{% set a | trim %} a {% endset %}{% with b = a, c = {'k': n} %}{{ (b, c) }}{% endwith %}",
        "{% set a, b = n, prompt %}{{ dict(a=a, **{'b': b})|tojson(indent=8) }} {{ '%s-%d'|format(b, a) }} {{ not n or n in [3] }}",
    ] {
        let unmetered = Environment::new().render_str(source, variables()).expect(source);
        assert_eq!(render(source), Ok(unmetered), "{source}");
    }
}

#[test]
fn an_error_quotes_the_template_as_it_was_written() {
    assert_stopped("\n{{ prompt + n }}", "line 2: invalid operation at `prompt + n");
}

#[test]
fn repeated_doubling_runs_out_of_fuel() {
    for (start, doubled) in [
        ("'a'", "n.s ~ n.s"),
        ("'a'", "n.s|replace('a', 'aa')"),
        ("[1]", "n.s + n.s"),
        ("[1]", "n.s|chain(n.s)"),
        ("1", "[n.s, n.s]"),
        ("1", "{'a': n.s, 'b': n.s}"),
        ("[1]", "n.s|zip(n.s)"),
    ] {
        let looped = format!("{{% for i in range(40) %}}{{% set n.s = {doubled} %}}{{% endfor %}}");
        assert_stopped(&format!("{{% set n = namespace(s={start}) %}}{looped}{{{{ n.s }}}}"), "out of fuel");
    }
    assert_stopped(&format!("{}{{{{ n }}}}", "{% set n = [n, n] %}".repeat(40)), "out of fuel");
}

#[test]
fn one_huge_value_is_refused_before_it_is_built() {
    for expression in [
        "'a' * 99999999",
        "[[0] * 99999999] * 99999999 == [[0] * 99999999] * 99999999",
        "([range(9999)] * 9999) ~ ''",
        "range(99999)|join('a' * 999999)",
        "('a\n' * 99999)|indent(9999999)",
        "'%999999999999s'|format(1)",
        "[1]|batch(999999, 'a' * 999999)",
        "([[1]] * 9999)|map('batch', 99999, 1)",
        "('%(a)s' * 20000)|format(a='b' * 999999)",
        "('%(a)s' * 20000)|format({'a': 'b' * 999999})",
        "[1]|slice(99999999999)",
        "('a' * 99999)|replace('a', 'b' * 99999)",
    ] {
        assert_stopped(&format!("{{{{ {expression} }}}}"), "out of fuel");
    }
    for call in ["tojson(9)", "tojson(indent=9)", "map('tojson', 9)"] {
        assert_stopped(&format!("{{{{ [[1]]|{call} }}}}"), "indents by at most 8");
    }
    assert_stopped("{{ range(99999)|select('startingwith', range(99999)) }}", "not a string");
    for filter in ["join", "sum", "map"] {
        assert_stopped(&format!("{{{{ messages|{filter}(attribute='a.' * 999) }}}}"), "too large");
    }
    assert_stopped("{{ range(9999999999) }}", "too many");
    assert_stopped("{{ ('a' * 999999)|trim('b' * 999 ~ 'b' * 999999) }}", "too large");
}

#[test]
fn slow_steps_in_a_loop_run_out_of_fuel() {
    for step in ["text[999999]", "items[99999:]|length", "items == items[:]"] {
        let setup = "{% set text = 'é' * 1000000 %}{% set items = range(99999) %}";
        assert_stopped(
            &format!("{setup}{{% for i in range(99999) %}}{{% if {step} %}}{{% endif %}}{{% endfor %}}"),
            "out of fuel",
        );
    }
}

#[test]
fn nothing_overflows_the_stack() {
    assert_stopped("{% set n = namespace(s=1) %}{% set n.s = n %}{{ n }}", "`n` is a namespace");
    let repeated =
        |step| format!("{{% set n = namespace(s=[]) %}}{{% for i in range(9999) %}}{step}{{% endfor %}}{{{{ n.s }}}}");
    assert_stopped(&repeated("{% set n.s = [n.s] %}"), "invalid operation: a value nests deeper");
    assert_stopped(&repeated("{% set n.s = namespace(s=n.s) %}"), "limit of 64 levels");
    assert_eq!(render(&repeated("{% set n.s = n.s[0:]|chain(n.s) %}")), Ok("[]".into()));
    assert_stopped("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "recursion limit");
    assert_stopped("{% for a in [1] recursive %}{{ loop([1]) }}{% endfor %}", "recursion limit");
    assert_stopped("{% include 'template' %}", "not available");
    assert_stopped(&format!("{{{{ {}1{} }}}}", "(".repeat(400), ")".repeat(400)), "recursion limit");
    assert_stopped(&"{% if n %}".repeat(1000), "recursion limit");
    for link in ["+n", "|abs", ".a", " and n"] {
        assert_stopped(&format!("{{{{ n{} }}}}", link.repeat(500)), "more than 1000");
    }
    assert_eq!(render(&format!("{{{{ -n{} }}}}", "|abs".repeat(499))), Ok("3".into()));
    let branches = |count| format!("{{% if 0 %}}{}{{% else %}}a{{% endif %}}", "{% elif 0 %}".repeat(count));
    assert_eq!(render(&branches(4990)), Ok("a".into()));
    assert_stopped(&branches(5000), "more than 20000");
}

#[test]
fn a_large_prompt_brings_its_own_fuel() {
    let prompt = "a".repeat(40 << 20);
    let rendered = Template::compile("{{ prompt|trim }}", |_| {}).unwrap().render(context! { prompt });
    assert_eq!(rendered.unwrap().len(), 40 << 20);
}
