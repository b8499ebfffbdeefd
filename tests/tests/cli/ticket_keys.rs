//! `kemtls ticket-keys`.

use kemtls_tests::process::Scratch;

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
