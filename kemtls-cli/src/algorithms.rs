//! `kemtls algorithms`.

use kem_suite::{AuthKem, Group, KeyAlgorithm, SignatureAlgorithm};
use kemtls_core::CipherSuite;
use kemtls_tunnel::shared::console;
use kemtls_tunnel::shared::failure::Failure;
use serde::Serialize;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Print an array of JSON objects
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Row {
    kind: &'static str,
    name: &'static str,
    code: Option<u16>,
    default: bool,
    post_quantum: Option<bool>,
    public_key_bytes: Option<usize>,
    ciphertext_bytes: Option<usize>,
    note: Option<&'static str>,
}

/// Each `kind`, and its heading.
const KINDS: [(&str, &str); 4] = [
    ("group", "Groups, for --groups"),
    (
        "auth-kem",
        "Authentication KEMs, for --auth-algs and certificates",
    ),
    (
        "signature",
        "Signatures, for --auth-algs, --cert-algs and certificates",
    ),
    ("cipher-suite", "Cipher suites, for --ciphersuites"),
];

pub(crate) fn run(args: &Args) -> Result<(), Failure> {
    let rows = rows();
    if args.json {
        let json = serde_json::to_string_pretty(&rows).map_err(Failure::new)?;
        return console::print(&(json + "\n"));
    }
    let mut text = String::new();
    for (kind, heading) in KINDS {
        text += &format!("{heading}\n");
        text.extend(rows.iter().filter(|row| row.kind == kind).map(Row::line));
        text.push('\n');
    }
    console::print(&format!(
        "{text}ML-KEM back end: {}\n",
        kem_suite::mlkem_backend()?
    ))
}

fn rows() -> Vec<Row> {
    let groups = Group::all().into_iter().map(|group| Row {
        post_quantum: Some(group.is_post_quantum()),
        public_key_bytes: Some(group.share_len()),
        ciphertext_bytes: Some(group.reply_len()),
        ..Row::new(
            "group",
            group.name(),
            Some(group.code()),
            group.is_standard(),
        )
    });
    let kems = AuthKem::all().into_iter().map(|kem| Row {
        post_quantum: Some(kem.is_post_quantum()),
        public_key_bytes: Some(kem.public_key_len()),
        ciphertext_bytes: Some(kem.ciphertext_len()),
        note: (!kem.is_certifiable()).then_some("pinned only"),
        ..Row::new(
            "auth-kem",
            kem.name(),
            Some(kem.scheme()),
            kem.is_standard(),
        )
    });
    let signatures = SignatureAlgorithm::all().into_iter().map(|signature| {
        let code = signature.handshake_schemes().first().copied();
        let is_standard_leaf = KeyAlgorithm::from(signature).is_standard_leaf();
        Row {
            post_quantum: Some(signature.is_post_quantum()),
            note: match code {
                None => Some("CAs only"),
                Some(_) if signature.is_standard() && !is_standard_leaf => {
                    Some("as a leaf, off unless named")
                }
                Some(_) => None,
            },
            ..Row::new("signature", signature.name(), code, signature.is_standard())
        }
    });
    let suites = CipherSuite::ALL.iter();
    let suites =
        suites.map(|suite| Row::new("cipher-suite", suite.name(), Some(suite.code()), true));
    groups.chain(kems).chain(signatures).chain(suites).collect()
}

impl Row {
    fn new(kind: &'static str, name: &'static str, code: Option<u16>, default: bool) -> Self {
        Self {
            kind,
            name,
            code,
            default,
            post_quantum: None,
            public_key_bytes: None,
            ciphertext_bytes: None,
            note: None,
        }
    }

    fn line(&self) -> String {
        let code = self.code.map(|code| format!("0x{code:04X}"));
        let sizes = self.public_key_bytes.zip(self.ciphertext_bytes);
        let sizes =
            sizes.map(|(key, ciphertext)| format!("key {key:>7}  ciphertext {ciphertext:>5}  "));
        let remarks = [
            (self.post_quantum == Some(false)).then_some("classical"),
            self.note,
            (!self.default).then_some("off unless named"),
        ];
        let remarks: Vec<_> = remarks.into_iter().flatten().collect();
        let (code, sizes) = (code.unwrap_or_default(), sizes.unwrap_or_default());
        let line = format!("  {:<30}{code:<8}{sizes}{}", self.name, remarks.join(", "));
        format!("{}\n", line.trim_end())
    }
}
