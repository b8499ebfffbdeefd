use kem_certs::{
    Authority, CaParams, Document, DocumentKind, LeafParams, Name, PrivateKey, Purpose,
};
use kem_suite::{AuthKem, SignatureAlgorithm};
use serde_json::{Value, json};

use crate::{assert_fails, json_rows, number, rows_of, run, run_in, run_with, succeeded};

const FILE: &str = include_str!("../fixtures/scenarios-v1.toml");

fn sizes_of(file: &[u8]) -> std::process::Output {
    run_with(&[("s.toml", file)], "sizes --json --scenarios s.toml")
}

#[test]
fn each_key_of_a_scenario_shows_in_its_bytes() {
    let rows = json_rows(&succeeded(sizes_of(FILE.as_bytes())));
    let [plain, deep, padded, client, small] = &rows[..] else {
        panic!("{rows:?}");
    };
    let more = |row: &Value, figure: &str| number(&row[figure]) - number(&plain[figure]);
    assert_eq!(
        json!([plain["label"], plain["public_key_bytes"]]),
        json!(["plain", 9288])
    );
    assert_eq!(more(deep, "public_key_bytes"), 2.0 * (1312.0 + 2420.0));
    assert_eq!(more(padded, "public_key_bytes"), 0.0);
    assert!((2000.0..2060.0).contains(&more(padded, "wire_bytes")));
    assert_eq!(client["public_key_bytes"], 5556 + 1568 + 1568 + 2420);
    assert!(small["exceeds_initial_window"] == true && more(small, "segments") > 10.0);
}

#[test]
fn a_file_as_editors_save_it_gives_the_same_rows() {
    let clean = succeeded(sizes_of(FILE.as_bytes())).stdout;
    let windows = format!("\u{feff}{}", FILE.replace('\n', "\r\n"));
    let utf16 = Vec::from_iter(windows.encode_utf16().flat_map(u16::to_le_bytes));
    for file in [windows.as_bytes(), &utf16] {
        assert_eq!(sizes_of(file).stdout, clean);
    }
    let latin = b"[[scenario]]\nlabel = \"caf\xe9\"";
    assert_fails(&sizes_of(latin), 1, "line 2: this is not UTF-8");
}

#[test]
fn a_bad_scenario_gets_its_line_and_cause() {
    for (from, to, words) in [
        (
            "depth = 3",
            "depth = 30",
            "line 15: invalid value '30' for '--depth <N>'",
        ),
        (
            "depth = 3",
            "dept = 3",
            "line 15: unknown key \"dept\"; did you mean depth?",
        ),
        ("depth = 3", "depth = ", "line 15:"),
        (
            "depth = 3",
            "depth = false",
            "line 15: depth cannot be a boolean",
        ),
        ("mutual = false", "mutal = false", "line 16: unknown key"),
        (
            "\"ML-KEM-1024\"",
            "\"Kyber\"",
            "line 26: unknown key algorithm",
        ),
        (
            "\"ML-KEM-1024\"",
            "\"ML-DSA-44\"",
            "line 23: the client cannot have the leaf",
        ),
        ("\"ML-DSA-44\"", "\"ML-KEM-512\"", "line 5: a CA signs"),
        ("[10, 20.5]", "[10, -1]", "line 6: invalid value"),
        ("\"deep\"", "\"plain\"", "line 12: plain is there twice"),
        ("\"deep\"", r#""\u001b[2J""#, "line 13: invalid value"),
        ("[defaults]", "[default]", "line 3: unknown field"),
        (FILE, "", "has no [[scenario]]"),
    ] {
        let output = sizes_of(FILE.replace(from, to).as_bytes());
        assert_fails(&output, 1, words);
        assert!(!output.stderr.contains(&0x1b));
    }
    assert_fails(
        &run("sizes --scenarios nonesuch"),
        1,
        "cannot read \"nonesuch\"",
    );
}

#[test]
fn a_label_stays_text_in_every_format() {
    let directory = tempfile::tempdir().unwrap();
    let file = r"scenario = [{ label = '=<b>&|\x_%' }, { mode = 'tls13' }]";
    std::fs::write(directory.path().join("s.toml"), file).unwrap();
    let line = "report --out . --only sizes --scenarios s.toml";
    succeeded(run_in(directory.path(), line));
    for (name, escaped) in [
        ("report.html", r">=&lt;b&gt;&amp;|\x_%<"),
        ("bytes.svg", r">=&lt;b&gt;&amp;|\x_%<"),
        ("report.md", r"| =\<b>\&\|\\x\_% |"),
        ("sizes.csv", r",'=<b>&|\x_%,"),
        (
            "sizes.tex",
            r"=\textless{}b\textgreater{}\&\textbar{}\textbackslash{}x\_\% &",
        ),
    ] {
        let text = std::fs::read_to_string(directory.path().join(name)).unwrap();
        assert!(text.contains(escaped), "{name}: {text}");
    }
}

#[test]
fn a_user_s_own_chain_is_sent_as_it_is() {
    let root = Authority::root(SignatureAlgorithm::ED25519, &CaParams::new("Root")).unwrap();
    let ca = (root.intermediate(SignatureAlgorithm::ML_DSA_44, &CaParams::new("CA"))).unwrap();
    let key = PrivateKey::generate(AuthKem::ML_KEM_512.into()).unwrap();
    let params = LeafParams::new(Purpose::Server, [Name::Dns("*.example.org".into())]);
    let leaf = ca.issue(key.public_key(), &params).unwrap();
    let pem = |der: &[u8]| Document::new(DocumentKind::Certificate, der).to_pem();
    let directory = tempfile::tempdir().unwrap();
    let folder = directory.path().join("in");
    std::fs::create_dir(&folder).unwrap();
    let file = "scenario = [{ cert = 'c', key = 'k', cacert = 'r', mutual = true }]";
    for (name, text) in [
        ("c", pem(&leaf) + &pem(ca.certificate())),
        ("k", key.to_pem().to_string()),
        ("r", pem(root.certificate())),
        ("s.toml", file.to_owned()),
    ] {
        std::fs::write(folder.join(name), text).unwrap();
    }
    let output = run_in(directory.path(), "sizes --json --scenarios in/s.toml");
    let row = &json_rows(&succeeded(output))[0];
    assert_eq!(
        json!([row["leaf"], row["ca"], row["root"]]),
        json!(["ML-KEM-512", "ML-DSA-44", "Ed25519"])
    );
    let chain = 800 + 2420 + 1312 + 64;
    assert_eq!(row["public_key_bytes"], 1216 + 1120 + 2 * (chain + 768));

    let stranger = Authority::root(SignatureAlgorithm::ED25519, &CaParams::new("Other")).unwrap();
    std::fs::write(folder.join("r"), pem(stranger.certificate())).unwrap();
    let output = run_in(&folder, "sizes --scenarios s.toml");
    assert_fails(&output, 1, "is not valid under its root");
}

#[test]
fn what_is_stored_and_stale_costs_its_bytes_and_a_full_handshake() {
    let bytes = |flags: &str| {
        let rows = rows_of(&format!("sizes --group MLKEM512 --ca Ed25519 {flags}"));
        number(&rows[0]["public_key_bytes"])
    };
    let full = bytes("--mode kemtls");
    assert_eq!(bytes("--mode kemtls-pdk --stale-key"), full + 1088.0);
    assert_eq!(bytes("--mode resumed --stale-key"), full);
    assert_eq!(
        bytes("--mode tls13-cached --stale-key"),
        bytes("--mode tls13")
    );
    assert_eq!(bytes("--retry"), full + 32.0);
}
