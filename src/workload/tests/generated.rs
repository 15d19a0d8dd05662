//! Synthetic and sonnet prompts, mixes and models.

use base64::prelude::{BASE64_STANDARD, Engine};
use itertools::Itertools;

use super::*;

fn words(text: &str) -> u32 {
    text.split_whitespace().count() as u32
}

#[test]
fn a_synthetic_prompt_has_a_word_for_each_token() {
    for tokens in [1, 2, 5, 6, 37, 38, 8192] {
        let prompt = load(&plan(Source::Synthetic(synthetic(fixed(tokens))))).conversation(draw(3)).first;
        let text = &prompt.messages[0].text;
        assert_eq!([words(text), estimate_tokens(text), prompt.input_tokens], [tokens; 3]);
        assert_eq!(text.trim(), text);
    }
}

#[test]
fn the_seed_fixes_lengths_and_the_salt_only_text() {
    let mut plan = plan(Source::Synthetic(synthetic(Length::Lognormal { median: 100.0, sigma: 0.5 })));
    let lengths = |plan: &Scenario, salt| {
        let workload = load(plan);
        (0..2000).map(|index| workload.conversation(Draw { salt, ..draw(index) }).first.input_tokens).collect_vec()
    };
    let first = lengths(&plan, Key::new(1));
    assert_eq!(first, lengths(&plan, Key::new(2)));
    assert!((95..=105).contains(&first.iter().sorted().nth(1000).copied().unwrap()));
    let workload = load(&plan);
    assert_eq!(workload.conversation(draw(7)), load(&plan).conversation(draw(7)));
    assert_eq!(shared_words(&text(&workload, draw(7)), &text(&workload, Draw { salt: Key::new(2), ..draw(7) })), 0);
    plan.seed = 1;
    assert_ne!(first, lengths(&plan, Key::new(1)));
    plan.datasets[0].salt = Some(false);
    assert_eq!(text(&load(&plan), draw(7)), text(&load(&plan), Draw { salt: Key::new(2), ..draw(7) }));
}

#[test]
fn both_ends_of_a_uniform_range_are_drawn_as_often_as_the_middle() {
    let workload = load(&plan(Source::Synthetic(synthetic(Length::Uniform { low: 1.0, high: 3.0 }))));
    let counts = (0..3000).map(|index| workload.lengths(draw(index))[0].input).counts();
    assert_eq!(counts.len(), 3);
    assert!((1..=3).all(|tokens| (900..1100).contains(&counts[&tokens])), "{counts:?}");
}

#[test]
fn prompts_share_no_opening_unless_they_are_meant_to() {
    let workload = load(&plan(Source::Synthetic(synthetic(fixed(5)))));
    let draws = (0..5000).flat_map(|index| [draw(index), Draw { stage: 1, ..draw(index) }]);
    assert!(draws.map(|draw| text(&workload, draw)).all_unique());
}

#[test]
fn a_prefix_is_shared_across_stages_but_not_across_runs() {
    let workload =
        load(&plan(Source::Synthetic(Synthetic { prefix_tokens: 60, prefixes: 3, ..synthetic(fixed(100)) })));
    let prefixes = |stage, salt| {
        let texts =
            (0..40).map(|index| text(&workload, Draw { stage, salt: Key::new(salt), ..draw(index) })).collect_vec();
        assert!(texts.iter().all(|text| words(text) == 100));
        assert!(texts.iter().map(|text| text.split(' ').skip(60).take(5).join(" ")).all_unique());
        texts.iter().map(|text| text.split(' ').take(60).join(" ")).sorted().dedup().collect_vec()
    };
    assert_eq!(prefixes(0, 1).len(), 3);
    assert_eq!(prefixes(0, 1), prefixes(1, 1));
    assert!(prefixes(0, 1).iter().cartesian_product(&prefixes(0, 2)).all(|(a, b)| shared_words(a, b) < 2));
}

#[test]
fn images_are_valid_and_no_two_have_the_same_pixels() {
    let workload = load(&plan(Source::Synthetic(Synthetic { images: 2, ..synthetic(fixed(5)) })));
    let draws = [draw(0), draw(1), Draw { salt: Key::new(2), ..draw(0) }];
    let pixels =
        draws.iter().flat_map(|draw| workload.conversation(*draw).first.messages.remove(0).images).map(|image| {
            let mut decoder = png::Decoder::new(std::io::Cursor::new(
                BASE64_STANDARD.decode(image.source.base64().unwrap()).unwrap(),
            ));
            decoder.set_transformations(png::Transformations::EXPAND);
            let mut pixels = vec![0; 40 * 24 * 3];
            let frame = decoder.read_info().unwrap().next_frame(&mut pixels).unwrap();
            assert_eq!((frame.width, frame.height), (40, 24));
            pixels
        });
    assert_eq!(pixels.unique().count(), 6);
}

#[test]
fn the_backend_decides_what_batch_and_images_mean() {
    let prompt = |backend, batch, images| {
        let mut plan = plan(Source::Synthetic(Synthetic { batch, images, ..synthetic(fixed(10)) }));
        plan.targets[0] = Target::new("default", backend);
        let prompt = load(&plan).conversation(draw(0)).first;
        assert!(
            prompt.messages[0].images.is_empty() && prompt.messages.iter().map(|message| &message.text).all_unique()
        );
        (prompt.messages.len(), prompt.input_tokens, prompt.output_tokens, prompt.wanted_images)
    };
    assert_eq!(prompt("openai-embeddings", 4, 0), (4, 40, 0, None));
    assert_eq!(prompt("rerank", 4, 0), (5, 80, 0, None));
    assert_eq!(prompt("openai-images", 1, 0), (1, 10, 0, Some((1, (40, 24)))));
    assert_eq!(prompt("openai-images", 1, 3), (1, 10, 0, Some((3, (40, 24)))));
}

#[test]
fn a_request_too_large_for_memory_is_refused() {
    assert_refused(Source::Synthetic(Synthetic { batch: 1000, ..synthetic(fixed(100_000)) }), "100000000 tokens");
    let huge = Synthetic { images: 1, image_size: (100_000, 8), ..synthetic(fixed(1)) };
    assert_refused(Source::Synthetic(huge), "each side must be from 1 to 16384");
}

#[test]
fn later_turns_leave_out_the_prefix_and_wait_their_think_time() {
    let mut plan = plan(Source::Synthetic(Synthetic { prefix_tokens: 30, ..synthetic(fixed(50)) }));
    (plan.datasets[0].turns, plan.datasets[0].think_time) = (Some(fixed(3)), Some(fixed(250)));
    let later = load(&plan).conversation(draw(0)).later;
    let turns = later
        .iter()
        .map(|turn| (words(&turn.message.text), turn.input_tokens, turn.think_time.as_millis()))
        .collect_vec();
    assert_eq!(turns, [(20, 20, 250); 2]);
    assert_ne!(later[0].message, later[1].message);
}

#[test]
fn sonnet_prompts_are_whole_lines_to_the_length_asked() {
    let folder = Folder::new();
    let path =
        folder.file("poem.txt", "The tide comes in,\r\n\r\n  the tide goes out;\r\nNobody counts the waves.\r\n");
    let workload = load(&plan(sonnet(path, fixed(120), 50)));
    let (a, b) = (text(&workload, draw(0)), text(&workload, draw(1)));
    assert_eq!([estimate_tokens(&a), estimate_tokens(&b)], [120; 2]);
    assert!(a.contains("\nthe tide goes out;\n"), "{a}");
    let shared = a.split(' ').zip(b.split(' ')).take_while(|(a, b)| a == b).map(|(word, _)| word).join(" ");
    assert_eq!(estimate_tokens(&shared), 50);
    assert_eq!(shared_words(&a, &text(&workload, Draw { salt: Key::new(2), ..draw(0) })), 0);
    assert_refused(sonnet(folder.file("blank.txt", "\n \n"), fixed(120), 0), "has no rows");
}

#[test]
fn a_mix_keeps_its_shares_and_takes_each_parts_rows_in_turn() {
    let folder = Folder::new();
    let lines = folder.file("rows.txt", (0..16).map(|row| format!("row {row}\n")).join(""));
    let mut plan = plan(Source::Mix { parts: vec![(1, 3.0), (2, 1.0)] });
    plan.datasets
        .extend([dataset("made", Source::Synthetic(synthetic(fixed(9)))), dataset("read", Source::File(file(lines)))]);
    plan.datasets[2].salt = Some(false);
    let workload = load(&plan);
    let draws = (0..40).map(draw).chain((0..24).map(|index| Draw { stage: 1, earlier: 40, ..draw(index) }));
    let read = draws.filter(|draw| &*workload.conversation(*draw).dataset == "read").map(|draw| text(&workload, draw));
    assert_eq!(read.collect_vec(), (0..16).map(|row| format!("row {row}")).collect_vec());
    assert_eq!(workload.reuse_warning(0, 64), None);
    assert!(workload.reuse_warning(0, 128).unwrap().starts_with("dataset `read` has 16 usable rows for 32 requests"));
}

#[test]
fn models_are_chosen_by_weight_whatever_the_salt() {
    let mut plan = plan(Source::Synthetic(synthetic(fixed(1))));
    assert_eq!(load(&plan).conversation(draw(0)).model, None);
    plan.targets[0].models = [("base".into(), 9.0), ("lora".into(), 1.0)].into();
    let workload = load(&plan);
    let models = |salt| (0..640).map(|index| workload.conversation(Draw { salt, ..draw(index) }).model).collect_vec();
    assert_eq!(models(Key::new(1)), models(Key::new(2)));
    assert!((63..=65).contains(&models(Key::new(1)).iter().filter(|model| **model == Some(1)).count()));
}
