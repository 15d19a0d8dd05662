//! Input that is built to be long, deep or to multiply gets an answer or a refusal.

use super::*;

fn chain(first: &str, link: impl Fn(usize) -> String, length: usize) -> String {
    [first.to_owned()].into_iter().chain((1..=length).map(link)).collect::<Vec<_>>().join("\n")
}

fn with_rate(declarations: &str, rate: &str) -> Result<Suite, String> {
    file(&format!("{declarations}\nscenario a {{ stage one {{ rate = {rate}; duration = 1s }} }}"))
}

#[test]
fn a_long_run_of_operators_is_not_deep() {
    assert_eq!(first_rate(&only(with_rate("", &["1"; 20_000].join("+"))), 0.0), 20_000.0);
    assert_eq!(first_rate(&only(with_rate("", &["t"; 3_000].join("+"))), 0.5), 1_500.0);
    assert!(with_rate("", &["t"; 16_385].join("+")).unwrap_err().contains("too long"));
}

#[test]
fn params_that_double_each_other_are_evaluated_once() {
    let doubling =
        |first, form: &str| chain(first, |n| format!("param p{n} = {}", form.replace('_', &format!("p{}", n - 1))), 40);
    assert_eq!(first_rate(&only(with_rate(&doubling("param p0 = 1", "_ + _"), "p40 / 2^40")), 0.0), 1.0);
    assert!(with_rate(&doubling("param p0 = t", "_ + _"), "p40").unwrap_err().contains("too long"));
    assert!(with_rate(&doubling("param p0 = \"ab\"", "_ + _"), "1").unwrap_err().contains("too large"));
    assert!(with_rate(&doubling("param p0 = 1", "[_, _]"), "1").unwrap_err().contains("too large"));
}

#[test]
fn slos_that_double_each_other_add_each_rule_once() {
    let slos =
        chain("slo s0 { assert errors == 0 }", |n| format!("slo s{n} {{ assert s{0}; assert s{0} }}", n - 1), 60);
    assert_eq!(only(file(&format!("{slos}\nscenario a {{ {STAGE}; assert s60 }}"))).assertions.len(), 1);
}

#[test]
fn deep_params_are_refused() {
    let params =
        |open: &str, close: &str| chain("param p0 = 1", |n| format!("param p{n} = {open}p{}{close}", n - 1), 70);
    assert!(with_rate(&params("", ""), "p70").unwrap_err().contains("limit of 64"));
    assert!(with_rate(&params(&"abs(1+".repeat(30), &")".repeat(30)), "p70").unwrap_err().contains("limit of 1024"));
}

#[test]
fn imports_stop_at_the_limit_and_a_repeated_one_is_read_once() {
    let imports = |depth: usize| {
        let link = |n| (format!("{n}.bench"), format!("import \"{0}.bench\"; import \"./{0}.bench\"", n + 1));
        let texts: Vec<_> = (0..depth).map(link).chain([(format!("{depth}.bench"), String::new())]).collect();
        folder(&texts.iter().map(|(name, text)| (name.as_str(), text.as_str())).collect::<Vec<_>>(), &options())
    };
    assert!(imports(64).is_ok());
    assert!(imports(65).unwrap_err().contains("limit of 64"));
}

#[test]
fn only_the_first_hundred_errors_are_shown() {
    let errors = file(&chain("", |n| format!("key{n} = 1"), 500)).unwrap_err();
    assert_eq!((errors.lines().count(), errors.lines().last()), (101, Some("stopped after 100 errors")));
}

#[test]
fn the_limit_on_an_expression_counts_what_is_written() {
    // `-t` is two parts and each `- -t` three, so the sum has 32,768.
    let longest = vec!["-t"; 10_923].join(" - ");
    assert!(with_rate(&format!("param p = {longest}"), "1").is_ok());
    assert!(with_rate(&format!("param p = -({longest})"), "1").unwrap_err().contains("too long"));
}

#[test]
fn each_limit_is_allowed_and_one_more_is_refused() {
    let with = |lines: String| file(&format!("scenario a {{ dataset synthetic {{}}\n{lines} }}"));
    for (lines, limit, past) in [
        ("stage s { rate = @; duration = 1ms }", "1e6", "1_000_001"),
        ("stage s { concurrency = @; duration = 1ms }", "1e6", "1_000_001"),
        ("search s { rate = 1..@; duration = 1ms; require errors == 0 }", "1e6", "1_000_001"),
        ("search s { concurrency = 1..@; duration = 1ms; require errors == 0 }", "1e6", "1_000_001"),
        ("stage s { rate = 1; duration = @ }", "720h", "720h1s"),
        ("stage s { rate = inf; requests = @ }", "1e9", "1_000_000_001"),
        ("stage s { rate = 1e6; duration = @ }", "1000s", "1001s"),
        ("stage s { rate = 1; requests = 1; dataset synthetic { input_tokens = @ } }", "1e7", "10_000_001"),
        (
            "stage s { rate = 1; requests = 1; dataset synthetic { output_tokens = uniform(1, @) } }",
            "1e7",
            "10_000_001",
        ),
        ("stage s { replay = 1; dataset trace { path = \"a\"; block_tokens = @ } }", "1e7", "10_000_001"),
    ] {
        assert_eq!(with(lines.replace('@', limit)).err(), None, "{lines}");
        assert!(with(lines.replace('@', past)).is_err(), "{lines}");
    }
}

#[test]
fn params_and_slos_nest_exactly_to_the_limit() {
    let params =
        |depth: usize| with_rate(&chain("param p0 = 1", |n| format!("param p{n} = p{}", n - 1), depth - 1), "1");
    let slos = |depth: usize| {
        let slos = chain("slo s0 { assert errors == 0 }", |n| format!("slo s{n} {{ assert s{} }}", n - 1), depth - 1);
        file(&format!("{slos}\nscenario a {{ {STAGE}; assert s{} }}", depth - 1))
    };
    assert!(params(64).is_ok() && slos(64).is_ok());
    assert!(params(65).unwrap_err().contains("limit of 64") && slos(65).unwrap_err().contains("limit of 64"));
}
