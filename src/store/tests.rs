use std::fs;
use std::path::Path;

use tempfile::TempDir;

use super::files::{GAPS, JOURNAL, REQUESTS, SCRAPES};
use super::*;
use crate::engine::Sink;
use crate::measure::{Doubt, Ending, Moment, Record, Recording, Span};
use crate::plan::{Scenario, Secret, Target};
use crate::syntax::Quote;

fn plan(name: &str) -> Scenario {
    Scenario {
        name: name.into(),
        case: Default::default(),
        quote: Quote { file: "a.bench".into(), line: 1, lines: String::new(), start: 0, end: 0 },
        tags: Vec::new(),
        seed: 0,
        requests: None,
        pause: None,
        interleave: None,
        confidence: None,
        drift: None,
        targets: vec![Target { api_key: Some(Secret::new("sk-hush")), ..Target::new("default", "openai") }],
        datasets: Vec::new(),
        stages: crate::plan::Stages::from_iter([]),
        assertions: Vec::new(),
        aborts: Vec::new(),
    }
}

fn records(scenario: &str) -> Vec<Record> {
    let gaps = [vec![], vec![0, 127, 128, 10_000, u32::MAX], vec![5]];
    let record = |(index, gaps)| Record {
        scenario: scenario.into(),
        stage: "load".into(),
        target: "default".into(),
        index,
        turn: 1,
        done: Moment::from_micros(1_234_567 * index),
        gaps,
        ..Record::default()
    };
    (0..).zip(gaps).map(record).collect()
}

fn saved_run() -> TempDir {
    let folder = TempDir::new().unwrap();
    let mut writer = RunWriter::create(Some(folder.path()), false, &Header::new(&[plan("a"), plan("b")], 0)).unwrap();
    for name in ["a", "b"] {
        records(name).iter().for_each(|record| writer.record(record).unwrap());
        let case = writer.finish_case(plan(name), Recording::default()).unwrap();
        assert_eq!(read(&case), records(name));
    }
    writer.write_file(RESULTS, "{}").unwrap();
    folder
}

fn read(case: &SavedCase) -> Vec<Record> {
    case.stream.iter_records().unwrap().map(Result::unwrap).collect()
}

fn edit(folder: &TempDir, name: &str, change: impl Fn(Vec<u8>) -> Vec<u8>) {
    let path = folder.path().join(name);
    fs::write(&path, change(fs::read(&path).unwrap())).unwrap();
}

fn replace(from: &'static str, to: &'static str) -> impl Fn(Vec<u8>) -> Vec<u8> {
    move |bytes| String::from_utf8(bytes).unwrap().replace(from, to).into_bytes()
}

fn refusal(folder: &TempDir) -> String {
    SavedRun::open(folder.path()).err().expect("the run should be refused").to_string()
}

#[test]
fn each_case_reads_back_its_own_records_whatever_the_line_endings() {
    let folder = saved_run();
    for name in [INDEX, REQUESTS] {
        edit(&folder, name, replace("\n", "\r\n"));
    }
    let run = SavedRun::open(folder.path()).unwrap();
    for name in ["a", "b"] {
        assert_eq!(read(run.case(name).unwrap()), records(name));
    }
}

#[test]
fn a_saved_plan_holds_no_secret() {
    assert!(!fs::read_to_string(saved_run().path().join(INDEX)).unwrap().contains("sk-hush"));
}

#[test]
fn a_file_that_is_cut_short_is_named() {
    for name in [INDEX, REQUESTS, GAPS] {
        let folder = saved_run();
        edit(&folder, name, |bytes| bytes[..bytes.len() - 2].to_vec());
        assert!(refusal(&folder).contains(&format!("{name}` is cut short")), "{}", refusal(&folder));
    }
}

#[test]
fn a_change_to_any_byte_is_refused() {
    let folder = saved_run();
    for name in [INDEX, REQUESTS, GAPS] {
        let path = folder.path().join(name);
        let sound = fs::read(&path).unwrap();
        for position in (0..sound.len()).step_by(1 + sound.len() / 150) {
            let mut bytes = sound.clone();
            bytes[position] ^= 1;
            fs::write(&path, bytes).unwrap();
            assert!(SavedRun::open(folder.path()).is_err(), "byte {position} of {name}");
        }
        fs::write(&path, sound).unwrap();
    }
}

#[test]
fn zeroed_gaps_of_format_1_are_refused() {
    let (folder, golden) =
        (TempDir::new().unwrap(), Path::new(env!("CARGO_MANIFEST_DIR")).join("golden/runs/format-1/run"));
    for name in [INDEX, REQUESTS, GAPS, SCRAPES] {
        fs::copy(golden.join(name), folder.path().join(name)).unwrap();
    }
    edit(&folder, GAPS, |bytes| vec![0; bytes.len()]);
    let run = SavedRun::open(folder.path()).unwrap();
    let error = run.cases[0].stream.iter_records().unwrap().find_map(Result::err).unwrap();
    assert!(error.to_string().contains("gaps do not add up"), "{error}");
}

#[test]
fn a_later_format_is_refused() {
    let folder = saved_run();
    edit(&folder, INDEX, replace(r#""format":2"#, r#""format":99"#));
    assert!(refusal(&folder).contains("later format 99"));
}

#[test]
fn only_an_absent_run_counts_as_not_found() {
    let folder = TempDir::new().unwrap();
    let is_absent = |path: &Path| matches!(SavedRun::open(path).err().unwrap(), OpenError::NoRun { .. });
    assert!(is_absent(&folder.path().join("absent")) && is_absent(folder.path()));
    fs::write(folder.path().join(RESULTS), "{}").unwrap();
    assert!(!is_absent(folder.path()));
}

#[test]
fn a_run_is_overwritten_only_on_request_and_other_files_stay() {
    let folder = saved_run();
    fs::write(folder.path().join("notes.txt"), "mine").unwrap();
    let create = |overwrite| RunWriter::create(Some(folder.path()), overwrite, &Header::new(&[], 0)).map(drop);
    assert!(matches!(create(false), Err(CreateError::Exists(_))));
    assert_eq!(SavedRun::open(folder.path()).unwrap().cases.len(), 2);
    create(true).unwrap();
    assert!(SavedRun::open(folder.path()).unwrap().cases.is_empty());
    assert_eq!(fs::read_to_string(folder.path().join("notes.txt")).unwrap(), "mine");
}

/// A run that was killed in its second case, while a stage that was planned to last an hour was under way.
fn killed_run() -> TempDir {
    let folder = TempDir::new().unwrap();
    let mut writer = RunWriter::create(Some(folder.path()), false, &Header::new(&[plan("a"), plan("b")], 0)).unwrap();
    let span = Span { target: "default".into(), stage: "load".into(), end: 3_600e3.into(), ..Span::default() };
    let mut recording = Recording { salt: 7, spans: vec![span], ..Recording::default() };
    writer.begin_case(&plan("a")).unwrap();
    records("a").iter().for_each(|record| writer.record(record).unwrap());
    writer.finish_case(plan("a"), Recording::default()).unwrap();
    writer.begin_case(&plan("b")).unwrap();
    writer.checkpoint(recording.clone()).unwrap();
    recording.doubts.push(Doubt::MaxRate { stage: "load".into() });
    writer.checkpoint(recording).unwrap();
    records("b").iter().for_each(|record| writer.record(record).unwrap());
    writer.flush().unwrap();
    folder
}

#[test]
fn a_killed_run_opens_with_its_current_case_interrupted() {
    let folder = killed_run();
    let run = SavedRun::open(folder.path()).unwrap();
    let [finished, current] = &run.cases[..] else { panic!("there should be two cases") };
    assert_eq!((read(finished), &finished.recording.ending), (records("a"), &Ending::Complete));
    assert_eq!((read(current), &current.recording.ending), (records("b"), &Ending::Interrupted));
    let Recording { salt, spans, doubts, .. } = &current.recording;
    assert_eq!((*salt, doubts.len(), spans[0].started, spans[0].end), (7, 1, 3, records("b")[2].done));
    assert!(!fs::read_to_string(folder.path().join(JOURNAL)).unwrap().contains("sk-hush"));
}

/// A power cut may leave the end of any file missing, or filled with zeros.
#[test]
fn a_power_cut_at_any_byte_of_the_current_case_loses_only_what_follows() {
    let folder = killed_run();
    let current = SavedRun::open(folder.path()).unwrap().cases.remove(1).stream.parts.remove(0);
    for (name, start) in [(REQUESTS, current.requests.start), (GAPS, current.gaps.start), (JOURNAL, 0)] {
        let path = folder.path().join(name);
        let whole = fs::read(&path).unwrap();
        for length in (start as usize..whole.len()).step_by(1 + whole.len() / 100) {
            for zeros in [0, whole.len() - length] {
                fs::write(&path, [&whole[..length], &vec![0; zeros]].concat()).unwrap();
                let run = SavedRun::open(folder.path()).unwrap();
                assert_eq!(read(&run.cases[0]), records("a"));
                let Some(case) = run.cases.get(1) else { continue };
                let kept: Vec<_> = read(case).iter().map(|record| record.index).collect();
                assert!([0, 1, 2].starts_with(&kept) && case.recording.ending == Ending::Interrupted);
                assert_eq!(case.recording.spans.iter().map(|span| span.started).sum::<u64>(), kept.len() as u64);
            }
        }
        fs::write(&path, whole).unwrap();
    }
}

#[test]
fn a_run_that_was_killed_after_its_last_case_is_still_interrupted() {
    let folder = saved_run();
    fs::rename(folder.path().join(RESULTS), folder.path().join(JOURNAL)).unwrap();
    edit(&folder, INDEX, |bytes| [&bytes[..], b"{\"plan\":"].concat());
    let endings: Vec<_> =
        SavedRun::open(folder.path()).unwrap().cases.into_iter().map(|it| it.recording.ending).collect();
    assert_eq!(endings, [Ending::Complete, Ending::Interrupted]);
}

#[test]
fn damage_to_a_finished_case_of_a_killed_run_is_refused() {
    let folder = killed_run();
    edit(&folder, REQUESTS, replace(r#""scenario":"a""#, r#""scenario":"c""#));
    assert!(refusal(&folder).contains("checksum"));
}

#[test]
fn a_folder_is_locked_for_as_long_as_its_writer_lives() {
    let folder = TempDir::new().unwrap();
    let create = || RunWriter::create(Some(folder.path()), true, &Header::new(&[], 0));
    let first = create().unwrap();
    assert!(matches!(create(), Err(CreateError::Locked(_))));
    drop(first);
    create().unwrap();
}
