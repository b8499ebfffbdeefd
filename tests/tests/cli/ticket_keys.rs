//! `kemtls ticket-keys`.

use kemtls_tests::process::Scratch;

#[test]
fn an_empty_or_wrongly_encoded_file_is_named_as_such() {
    let scratch = Scratch::empty();
    for (contents, cause) in [(&b""[..], "empty"), (b"\xff\xfek\0e\0", "UTF-8")] {
        scratch.write("keys", contents);
        let rotation = scratch.run("kemtls ticket-keys rotate keys", "");
        rotation.failed(1, &["keys", cause]);
    }
}

#[test]
fn rotations_at_the_same_time_are_all_kept() {
    let scratch = Scratch::empty();
    scratch.ok("kemtls ticket-keys create keys");
    let all = [(); 24].map(|()| scratch.spawn("kemtls ticket-keys rotate keys"));
    for running in all {
        running.finish().succeeded();
    }
    assert_eq!(scratch.read("keys").matches("previous").count(), 24);
}
