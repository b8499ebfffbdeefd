//! What the states may not know, so that they run over any transport.

#[test]
fn no_state_knows_of_records_or_reads_the_summary() {
    let source = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let states = ["client", "server"].map(|side| source.join(side).read_dir().unwrap());
    let states = states
        .into_iter()
        .flatten()
        .map(|file| file.unwrap().path());
    for path in states.chain(["auth.rs", "state.rs"].map(|name| source.join(name))) {
        let text = std::fs::read_to_string(&path).unwrap();
        let mut code = text
            .lines()
            .filter(|line| !line.trim_start().starts_with("//"));
        assert_eq!(
            code.find(|line| line.contains("record::") || line.contains("Summary")),
            None,
            "{path:?}"
        );
    }
}
