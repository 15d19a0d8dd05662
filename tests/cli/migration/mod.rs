//! The ways in from other tools: `bench`, `import`, and their result files.

mod foreign;
mod jobs;
mod one_liners;
mod requests;

fn assert_emitted(name: &str, text: &str) {
    let folder = crate::support::repository().join("golden/emit");
    insta::with_settings!({ snapshot_path => folder, prepend_module_to_snapshot => false, omit_expression => true }, {
        insta::assert_snapshot!(name, text);
    });
}
