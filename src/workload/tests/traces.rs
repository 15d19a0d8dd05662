//! Traces: their dialects, their times and the prefixes that they share.

use itertools::Itertools;

use super::*;

const MOONCAKE: &str = r#"
{"timestamp": 1000, "input_length": 40, "output_length": 4, "hash_ids": [1, 2, 3]}
{"timestamp": 2500, "input_length": 36, "output_length": 5, "hash_ids": [1, 2, 9]}
{"timestamp": 4000, "input_length": 20, "output_length": 6, "hash_ids": [7, 8]}
"#;

fn replay(source: Source) -> Scenario {
    let mut plan = plan(source);
    plan.datasets[0].shuffle = true;
    for name in plan.stages.iter().map(|stage| stage.name.clone()).collect::<Vec<_>>() {
        plan.stages.named_mut(&name).unwrap().load = Load::Replay { speed: 1.0 };
    }
    plan
}

fn requests(workload: &Workload) -> Vec<(u128, u32, u32)> {
    let request = |(due, index): (Duration, u64)| {
        let prompt = workload.conversation(draw(index)).first;
        assert_eq!(prompt.messages[0].text.split(' ').count() as u32, prompt.input_tokens);
        (due.as_millis(), prompt.input_tokens, prompt.output_tokens)
    };
    workload.trace_times(0).zip(0..).map(request).collect()
}

#[test]
fn every_dialect_gives_the_same_requests() {
    let forms = [
        MOONCAKE,
        "TIMESTAMP,ContextTokens,GeneratedTokens\n2023-11-16 23:59:59.0000000,40,4\n\
         2023-11-17 00:00:00.5000000,36,5\n2023-11-17 00:00:02,20,6\n",
        "Timestamp,Session ID,Model,Request tokens,Response tokens\n5,a,GPT-4,40,4\n6.5,b,GPT-4,36,5\n8,,GPT-4,20,6",
        "Week 46\n\nresponse_tokens; request_tokens; timestamp\n6; 20,0; 8\n4; 40,0; 5\n5; 36,0; 6,5\n",
        r#"[{"TIMESTAMP": 1700000000000, "ContextTokens": "40", "GeneratedTokens": 4.0},
            {"TIMESTAMP": 1700000001500, "ContextTokens": "36", "GeneratedTokens": 5.0},
            {"TIMESTAMP": 1700000003000, "ContextTokens": "20", "GeneratedTokens": 6.0}]"#,
        "timestamp_s\tprompt_tokens\tcompletion_tokens\n0\t40\t4\n1.5\t36\t5\n3\t20\t6\n",
    ];
    let folder = Folder::new();
    for form in forms {
        let workload = load(&replay(trace(folder.file("trace", form), 16)));
        assert_eq!(requests(&workload), [(0, 40, 4), (1500, 36, 5), (3000, 20, 6)], "{form}");
    }
}

#[test]
fn equal_hash_ids_give_equal_text_within_one_pass_of_one_run() {
    let folder = Folder::new();
    let workload = load(&replay(trace(folder.file("trace.jsonl", MOONCAKE), 16)));
    let shared = |other| shared_words(&text(&workload, draw(0)), &text(&workload, other));
    assert_eq!([shared(draw(1)), shared(draw(2))], [32, 0]);
    assert_eq!([shared(Draw { salt: Key::new(2), ..draw(0) }), shared(Draw { stage: 1, ..draw(0) })], [0, 0]);
}

#[test]
fn under_a_rate_a_trace_repeats_its_lengths() {
    let folder = Folder::new();
    let workload = load(&plan(trace(folder.file("trace.jsonl", MOONCAKE), 16)));
    let lengths = (0..4).map(|index| workload.lengths(Draw { earlier: 1, ..draw(index) })[0].input).collect_vec();
    assert_eq!(lengths, [36, 20, 40, 36]);
    assert_eq!(shared_words(&text(&workload, draw(0)), &text(&workload, draw(3))), 0);
    assert_eq!(shared_words(&text(&workload, draw(3)), &text(&workload, draw(4))), 32);
}

#[test]
fn reuse_gives_a_warning_only_where_text_is_sent_again() {
    let folder = Folder::new();
    let with_blocks = trace(folder.file("trace.jsonl", MOONCAKE), 16);
    let lengths_only = trace(folder.file("trace.csv", "timestamp_s,input_tokens,output_tokens\n0,9,1"), 16);
    let plans = [unsalted(with_blocks.clone()), plan(with_blocks), unsalted(lengths_only)];
    assert_eq!(plans.map(|plan| load(&plan).reuse_warning(0, 4).is_some()), [true, false, false]);
}

#[test]
fn skipped_and_dropped_rows_are_counted() {
    let folder = Folder::new();
    let rows = "Timestamp,Request tokens,Response tokens\n10,5,5\n11,5,0\n13,900,5\n14,6,7\n,5,5\n15,5,\n";
    let limits = RowLimits { max_input_tokens: Some(100), ..RowLimits::default() };
    let cut =
        |skip| Source::Trace { path: folder.file("t.csv", rows), limits, block_tokens: 512, skip, time_unit: None };
    let workload = load(&replay(cut(Duration::from_secs(2))));
    assert_eq!(requests(&workload), [(2000, 6, 7)]);
    let counts = workload.row_counts(0).unwrap();
    assert_eq!((counts.usable, counts.skipped, counts.dropped.len(), counts.rows()), (1, 1, 4, 6));
    assert_refused(cut(Duration::from_secs(60)), "`skip` passes over 3 rows");
}

#[test]
fn a_trace_that_could_be_misread_is_refused() {
    let folder = Folder::new();
    assert_refused(trace(folder.file("a.jsonl", MOONCAKE), 512), "set `block_tokens` to the trace's own, perhaps 16");
    let refused = |rows, cause| assert_refused(trace(folder.file("a.csv", rows), 512), cause);
    refused("timestamp,input_tokens,output_tokens\n12,5,5\n", "set `time_unit` to `s` or `ms`");
    refused("Timestamp,Request tokens,Response tokens\n1,5,5\nTotal,5,5\n", "row 2 (line 3): `Timestamp` is `Total`");
    refused("Timestamp,Request tokens,Response tokens\n1,-5,5\n", "`Request tokens` is `-5`");
    refused("when,size\n1,5\n", "fields found: `when`, `size`");
}

#[test]
fn mooncakes_names_mean_milliseconds_only_where_the_numbers_agree() {
    let folder = Folder::new();
    let source = |times: [&str; 3], time_unit| {
        let rows = times.map(|time| format!(r#"{{"timestamp": {time}, "input_length": 9, "output_length": 1}}"#));
        let path = folder.file("trace.jsonl", rows.join("\n"));
        Source::Trace { path, limits: RowLimits::default(), block_tokens: 512, skip: Duration::ZERO, time_unit }
    };
    let last_ms = |times, unit| requests(&load(&replay(source(times, unit))))[2].0;
    assert_eq!(last_ms(["0", "40", "90"], None), 90);
    assert_eq!(last_ms(["1700000000", "1700000001", "1700000003"], None), 3000);
    for doubtful in [["0", "1.5", "3"], ["0", "1", "3"]] {
        assert_refused(source(doubtful, None), "set `time_unit`");
        assert_eq!([TimeUnit::Seconds, TimeUnit::Milliseconds].map(|unit| last_ms(doubtful, Some(unit))), [3000, 3]);
    }
}

#[test]
fn a_trace_with_no_times_gives_its_lengths_and_cannot_be_replayed() {
    let folder = Folder::new();
    let source = trace(folder.file("trace.csv", "input_length,output_length\n9,1\n7,2"), 512);
    assert_eq!(load(&plan(source.clone())).lengths(draw(1)), [Lengths { input: 7, output: 2 }]);
    assert!(try_load(&replay(source)).err().unwrap().contains("no `timestamp` for `replay`"));
}

#[test]
fn the_advised_block_size_fits_every_row() {
    let folder = Folder::new();
    let row = |tokens, ids: u32| serde_json::json!({ "input_length": tokens, "output_length": 1, "hash_ids": (0..ids).collect_vec() });
    let path = folder.file("trace.jsonl", format!("{}\n{}", row(640, 10), row(2300, 64)));
    assert_refused(trace(path.clone(), 512), "perhaps 32");
    load(&plan(trace(path, 32)));
}
