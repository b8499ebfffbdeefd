//! `kemtls-bench primitives`: each operation of each algorithm, as the handshake calls it.

use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use kem_suite::{
    AuthKem, Group, KemPrivateKey, KeyAlgorithm, SignatureAlgorithm, SigningKey, SystemEntropy,
};
use serde::{Deserialize, Serialize};

use crate::lab::flags::{self, List, distinct, items, list};
use crate::lab::name::Name;
use crate::lab::{models, wrong_usage};
use crate::machine;
use crate::measure::{self, Subject, after_setup, whole};
use crate::output::{self, Align};
use crate::stats::Figures;

const CHECKED: &str = "it succeeded before";

/// Time each operation of the groups, authentication KEMs and signatures
///
/// All take turns on the CPU, and draw their randomness inside the timed call. A group makes each
/// key singly, and a KEM's times include HPKE. Cycles are those of the time-stamp counter.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  kemtls-bench primitives --algorithm MLKEM768,ML-KEM-768,ML-DSA-65"
)]
pub(crate) struct Args {
    /// Take seconds, not minutes: only standard algorithms, and no long-term key generation
    #[arg(long)]
    quick: bool,
    /// Measure only these algorithms
    #[arg(long, value_name = "LIST", value_parser = list(flags::name))]
    algorithm: Option<List<Name>>,
    /// Print JSON, not a table
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Row {
    /// `group`, `kem` or `signature`.
    pub(crate) kind: Name,
    pub(crate) algorithm: Name,
    pub(crate) operation: Name,
    #[serde(flatten)]
    figures: Figures,
}

type Operations = Vec<(&'static str, Subject<'static>)>;

pub(crate) fn run(args: &Args) -> Result<()> {
    let mut names = items(&args.algorithm).to_vec();
    for name in &names {
        if let (Err(_), Err(why)) = (name.parse::<Group>(), name.parse::<KeyAlgorithm>()) {
            wrong_usage(format!("{why}, and the groups"));
        }
    }
    if names.is_empty() {
        let (mut groups, mut keys) = (Group::all(), KeyAlgorithm::all());
        groups.retain(|group| !args.quick || group.is_standard());
        keys.retain(|key| !args.quick || key.is_standard_leaf());
        names.extend(groups.into_iter().map(|group| Name(group.name())));
        names.extend(keys.into_iter().map(|key| Name(key.name())));
    }
    machine::announce();
    output::print(&rows(&names, args.quick)?, args.json)
}

/// A name stands for a group and a key alike. Models and unknown names are passed over.
pub(crate) fn rows(names: &[Name], quick: bool) -> Result<Vec<Row>> {
    let real = names.iter().filter(|name| models::named(name).is_none());
    let names = Vec::from_iter(real);
    let mut algorithms = Vec::new();
    for group in distinct(names.iter().filter_map(|name| name.parse::<Group>().ok())) {
        algorithms.push(("group", group.name(), of_group(group)?));
    }
    for key in distinct(names.iter().filter_map(|name| name.parse().ok())) {
        let (kind, mut operations) = match key {
            KeyAlgorithm::Kem(kem) => ("kem", of_kem(kem)?),
            // `kemtls-bench ca` times those.
            KeyAlgorithm::Signature(algorithm) if algorithm.is_stateful() => continue,
            KeyAlgorithm::Signature(algorithm) => ("signature", of_signature(algorithm)?),
        };
        operations.retain(|(name, _)| !quick || *name != "keygen");
        algorithms.push((kind, key.name(), operations));
    }
    let (mut labels, mut subjects) = (Vec::new(), Vec::new());
    for (kind, algorithm, operations) in algorithms {
        for (operation, subject) in operations {
            labels.push([kind, algorithm, operation].map(Name));
            subjects.push(subject);
        }
    }
    let budget = Duration::from_millis(if quick { 25 } else { 150 }) * subjects.len() as u32;
    let timed = labels
        .into_iter()
        .zip(measure::interleave(&mut subjects, budget));
    let rows = timed.map(|([kind, algorithm, operation], timing)| Row {
        kind,
        algorithm,
        operation,
        figures: timing.figures(),
    });
    Ok(rows.collect())
}

fn of_group(group: Group) -> Result<Operations> {
    let start = move || group.start_with(&mut SystemEntropy);
    let share = start()?;
    let public = share.as_bytes().to_vec();
    let (reply, sent) = group.respond(&public, &mut SystemEntropy)?;
    ensure!(
        share.finish(&reply)? == sent,
        "{group} gives a wrong secret"
    );
    let encaps = move || group.respond(&public, &mut SystemEntropy).expect(CHECKED);
    let exchange = move || {
        let share = start().expect(CHECKED);
        let reply = group.respond(share.as_bytes(), &mut SystemEntropy);
        (reply.expect(CHECKED).0, Some(share))
    };
    let decaps = after_setup(exchange, |(reply, share)| {
        share
            .take()
            .map(|share| share.finish(reply).expect(CHECKED))
    });
    Ok(vec![
        ("keygen", whole(move || start().expect(CHECKED))),
        ("encaps", whole(encaps)),
        ("decaps", decaps),
    ])
}

fn of_kem(kem: AuthKem) -> Result<Operations> {
    let key = KemPrivateKey::generate(kem)?;
    let public = kem_suite::KemPublicKey::from_bytes(kem, key.public_key().as_bytes())?;
    let encaps = move || public.encapsulate(b"", b"", &mut SystemEntropy);
    let (ciphertext, sent) = encaps()?;
    let decaps = move || key.decapsulate(&ciphertext, b"", b"");
    ensure!(decaps()? == sent, "{kem} gives a wrong secret");
    Ok(vec![
        (
            "keygen",
            whole(move || KemPrivateKey::generate(kem).expect(CHECKED)),
        ),
        ("encaps", whole(move || encaps().expect(CHECKED))),
        ("decaps", whole(move || decaps().expect(CHECKED))),
    ])
}

fn of_signature(algorithm: SignatureAlgorithm) -> Result<Operations> {
    /// As long as what a handshake signs.
    const MESSAGE: &[u8] = &[0; 130];
    let key = Rc::new(SigningKey::generate(algorithm)?);
    let (signer, signature) = (key.clone(), key.sign_certificate(MESSAGE)?);
    let mut verifiers = algorithm.verification_algorithms().iter();
    let verifier = verifiers.find(|v| *v.signature_alg_id() == *algorithm.signature_algorithm_id());
    let verifier = verifier.with_context(|| format!("nothing verifies {algorithm}"))?;
    let verify = move || {
        let verdict = verifier.verify_signature(key.public_key().as_bytes(), MESSAGE, &signature);
        verdict.is_ok()
    };
    ensure!(verify(), "{algorithm} refuses its own signature");
    // A new message each time, since the number of retries may depend on it.
    let mut message = MESSAGE.to_vec();
    let sign = move || {
        fastrand::fill(&mut message[..8]);
        signer.sign_certificate(&message).expect(CHECKED)
    };
    Ok(vec![
        (
            "keygen",
            whole(move || SigningKey::generate(algorithm).expect(CHECKED)),
        ),
        ("sign", whole(sign)),
        ("verify", whole(verify)),
    ])
}

impl output::Row for Row {
    const COLUMNS: &'static [(&'static str, Align)] = &[
        ("kind", Align::Left),
        ("algorithm", Align::Left),
        ("operation", Align::Left),
        ("median ns", Align::Right),
        ("mean ns", Align::Right),
        ("median cycles", Align::Right),
    ];

    fn cells(&self) -> Vec<String> {
        vec![
            self.kind.to_string(),
            self.algorithm.to_string(),
            self.operation.to_string(),
            self.figures.cell("ns", 0),
            self.figures.bare_cell("mean_ns", 0),
            self.figures.bare_cell("cycles", 0),
        ]
    }
}
