//! Runs the C programs of `tests/c`, each built against both versions of libcrypto.

use std::collections::HashSet;
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use kem_suite::{Group, Security, unstable};

use crate::{OpenSsl, SOURCES, Site, groups, library};

static KEYS: LazyLock<[String; 2]> = LazyLock::new(|| compile("keys"));
static PROCESS: LazyLock<[String; 2]> = LazyLock::new(|| compile("process"));

fn compile(name: &str) -> [String; 2] {
    OpenSsl::BOTH.map(|openssl| {
        let program = format!("{}/{name}-{openssl:?}", env!("CARGO_TARGET_TMPDIR"));
        let mut cc = Command::new("cc");
        cc.args(["-g", "-pthread", "-o", &program]);
        cc.arg(format!("{SOURCES}/tests/c/{name}.c"));
        if let OpenSsl::Four = openssl {
            let binary = openssl.program();
            let prefix = binary.parent().and_then(Path::parent).unwrap().display();
            cc.arg(format!("-I{prefix}/include"));
            cc.args([
                format!("-L{prefix}/lib"),
                format!("-Wl,-rpath,{prefix}/lib"),
            ]);
        }
        assert!(cc.arg("-lcrypto").status().unwrap().success());
        program
    })
}

fn run(program: &str, case: &str, wanted: impl Fn(Group) -> bool) -> String {
    let names: Vec<_> = groups().filter(|g| wanted(*g)).map(Group::name).collect();
    Site::new().ok(&format!("{program} {case} {}", names.join(" ")))
}

fn in_both(case: &str, wanted: impl Fn(Group) -> bool) {
    for program in &*KEYS {
        run(program, case, &wanted);
    }
}

#[test]
#[ignore = "needs libssl-dev and KEMTLS_OPENSSL"]
fn every_group_agrees_on_a_secret_and_names_each_misuse() {
    let row = |group: Group| format!("{group} {} {}\n", group.share_len(), group.reply_len());
    for program in &*KEYS {
        let lengths = run(program, "exchange", |_| true);
        assert_eq!(lengths, groups().map(row).collect::<String>());
    }
}

#[test]
#[ignore = "needs libssl-dev and KEMTLS_OPENSSL"]
fn a_key_may_have_only_a_type_or_only_parameters() {
    in_both("partial_keys", Group::is_standard);
}

#[test]
#[ignore = "needs libssl-dev and KEMTLS_OPENSSL"]
fn only_an_ind_cca_key_decapsulates_twice() {
    in_both("reuse", |group| group.security() == Security::IndCca);
    in_both("single_use", |group| group.security() != Security::IndCca);
}

#[test]
#[ignore = "needs libssl-dev and KEMTLS_OPENSSL"]
fn keys_of_ml_kem_and_its_hybrids_are_exported_and_checked_on_import() {
    in_both("import_export", |group| unstable::mlkem(group).is_some());
}

#[test]
#[ignore = "needs libssl-dev and KEMTLS_OPENSSL"]
fn keys_move_between_us_and_openssl_4s_own_provider() {
    // OpenSSL 4.0 cannot export or import its own hybrids with P-256 and P-384.
    run(&KEYS[1], "like_stock", |group| {
        group.is_standard() && !group.name().starts_with("SecP")
    });
}

#[test]
#[ignore = "needs libssl-dev and KEMTLS_OPENSSL"]
fn a_freed_key_leaves_no_secret_on_the_heap() {
    in_both("wiping", |group| {
        [Group::MLKEM768, Group::X25519MLKEM768].contains(&group)
    });
}

#[test]
#[ignore = "needs libssl-dev and KEMTLS_OPENSSL"]
fn our_stack_keeps_no_secret_and_runs_no_callback() {
    run(&KEYS[0], "own_stack", |_| true);
}

#[test]
#[ignore = "needs libssl-dev and KEMTLS_OPENSSL"]
fn a_key_of_another_group_is_refused() {
    in_both("other_group", Group::is_standard);
}

#[test]
#[ignore = "needs libssl-dev and KEMTLS_OPENSSL"]
fn no_key_or_secret_comes_twice_across_threads_and_forks() {
    for program in &*PROCESS {
        for group in ["X25519MLKEM768", "MLKEM768-RH", "sntrup761"] {
            let drawn = Site::new().ok(&format!("{program} fork {group}"));
            // Three threads, nine children and their parent; a key and a secret each time.
            let count = 2 * (3 * 41 + 10 * 10);
            let distinct: HashSet<_> = drawn.lines().collect();
            assert_eq!((drawn.lines().count(), distinct.len()), (count, count));
        }
    }
}

#[test]
#[ignore = "needs libssl-dev and KEMTLS_OPENSSL"]
fn threads_outlive_the_provider_and_the_process_exits_beside_one() {
    for program in &*PROCESS {
        let line = format!("{program} unload {}", library().display());
        Site::new().0.ok(&line);
    }
}

#[test]
#[ignore = "needs libssl-dev, KEMTLS_OPENSSL and valgrind"]
fn valgrind_finds_no_bad_access_and_no_leak() {
    let valgrind =
        "valgrind -q --error-exitcode=1 --leak-check=full --errors-for-leak-kinds=definite";
    let program = format!("{valgrind} {}", KEYS[0]);
    run(&program, "exchange", |group| {
        [Group::X25519MLKEM768, Group::MLKEM512_CH].contains(&group)
    });
    run(&program, "import_export", |group| group == Group::MLKEM512);
}

/// aws-lc is linked in, and has the same names as libcrypto.
#[test]
#[ignore = "needs binutils"]
fn the_library_exports_one_symbol() {
    let line = format!("nm -D --defined-only -j {}", library().display());
    assert_eq!(Site::new().ok(&line), "OSSL_provider_init\n");
}
