use std::fs;
use std::io::ErrorKind;

use tempfile::TempDir;

use super::*;
use crate::engine::Sink;
use crate::measure::{Moment, Record};
use crate::plan::{Secret, Target};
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
        confidence: None,
        targets: vec![Target { api_key: Some(Secret::new("sk-hush")), ..Target::new("default", "openai") }],
        datasets: Vec::new(),
        stages: Vec::new(),
        assertions: Vec::new(),
        aborts: Vec::new(),
    }
}

fn records(scenario: &str) -> Vec<Record> {
    let gaps = [vec![], vec![0, 127, 128, 10_000, u32::MAX], vec![5]];
    let record = |(index, gaps)| Record {
        scenario: scenario.into(),
        index,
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
    let kind = |path: &Path| SavedRun::open(path).err().unwrap().kind();
    assert_eq!(kind(&folder.path().join("absent")), ErrorKind::NotFound);
    assert_eq!(kind(folder.path()), ErrorKind::NotFound);
    fs::write(folder.path().join(RESULTS), "{}").unwrap();
    assert_eq!(kind(folder.path()), ErrorKind::InvalidData);
}

#[test]
fn a_run_is_overwritten_only_on_request_and_other_files_stay() {
    let folder = saved_run();
    fs::write(folder.path().join("notes.txt"), "mine").unwrap();
    let create = |overwrite| RunWriter::create(Some(folder.path()), overwrite, &Header::new(&[], 0)).map(drop);
    assert_eq!(create(false).unwrap_err().kind(), ErrorKind::AlreadyExists);
    assert_eq!(SavedRun::open(folder.path()).unwrap().cases.len(), 2);
    create(true).unwrap();
    assert!(SavedRun::open(folder.path()).unwrap().cases.is_empty());
    assert_eq!(fs::read_to_string(folder.path().join("notes.txt")).unwrap(), "mine");
}
