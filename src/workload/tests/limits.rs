//! Each documented limit holds exactly: a value at it is accepted, and the next is not.

use itertools::Itertools;

use super::*;
use crate::workload::formats::MAX_ROW_BYTES;

#[test]
fn a_row_may_have_the_largest_size_and_no_more() {
    let folder = Folder::new();
    let forms =
        [("a.txt", "a\n", "", ""), ("a.json", "[", r#"{"prompt": "a""#, "}"), ("a.csv", "prompt,unused\n", "a,", "")];
    for (name, before, opening, closing) in forms {
        let with_row_of = |bytes: usize| {
            let padding = " ".repeat(bytes - opening.len() - closing.len());
            let after = if before == "[" { "]" } else { "\n" };
            Source::File(file(folder.file(name, [before, opening, &padding, closing, after].concat())))
        };
        assert_eq!(texts(with_row_of(MAX_ROW_BYTES)), ["a"], "{name}");
        assert_refused(with_row_of(MAX_ROW_BYTES + 1), "is longer than 64 MiB");
    }
}

#[test]
fn a_row_at_a_token_limit_is_kept_and_its_salt_counts() {
    let folder = Folder::new();
    let rows = folder.file("rows.txt", "a b\na b c");
    let log = folder.file("log.csv", "timestamp_s,input_tokens,output_tokens\n0,8,4\n1,9,4");
    let unlimited = RowLimits::default();
    for (backend, limits) in [
        ("openai", RowLimits { max_input_tokens: Some(8), max_output_tokens: Some(4), ..unlimited }),
        ("openai", RowLimits { max_total_tokens: Some(12), ..unlimited }),
        // An embedding has no output to count.
        ("openai-embeddings", RowLimits { max_total_tokens: Some(8), max_output_tokens: Some(1), ..unlimited }),
    ] {
        let from_rows = Source::File(FileSource { limits, output_tokens: Some(fixed(4)), ..file(rows.clone()) });
        let from_log =
            Source::Trace { path: log.clone(), limits, block_tokens: 512, skip: Duration::ZERO, time_unit: None };
        for source in [from_rows, from_log] {
            let mut plan = plan(source);
            plan.targets[0] = Target::new("default", backend);
            let workload = load(&plan);
            assert_eq!((workload.row_counts(0).unwrap().usable, workload.lengths(draw(0))[0].input), (1, 8));
        }
    }
}

#[test]
fn lengths_and_turns_are_clamped() {
    let lengths = |input_tokens, turns| {
        let mut plan = plan(Source::Synthetic(synthetic(input_tokens)));
        plan.datasets[0].turns = Some(fixed(turns));
        let workload = load(&plan);
        (0..20).map(|index| workload.lengths(draw(index))).collect_vec()
    };
    let wide = Length::Normal { mean: 1.0, sd: 1e9 };
    let extremes = |turns| lengths(wide, turns).iter().map(|turns| turns[0].input).minmax().into_option();
    assert_eq!([extremes(1), extremes(2)], [Some((1, 10_000_000)), Some((1, 5_000_000))]);
    assert_eq!(lengths(fixed(1), 10_001)[0].len(), 10_000);
    assert_refused(Source::Synthetic(synthetic(fixed(10_000_001))), "the limit is 10000000");
}

#[test]
fn sonnet_uses_20_000_lines_of_160_bytes() {
    let folder = Folder::new();
    let dropped_after = |first_line_bytes: usize| {
        let text = "a".repeat(first_line_bytes) + &"\nb".repeat(19_999);
        load(&plan(sonnet(folder.file("poem.txt", text), fixed(20), 0))).row_counts(0).unwrap().dropped_rows()
    };
    assert_eq!([160, 161].map(dropped_after), [0, 1]);
}
