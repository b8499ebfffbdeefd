//! What the report says, chapter by chapter.

use super::document::{Chapter, Document};
use super::{Results, charts, findings};
use crate::output::Table;
use crate::{handshake, network};

const TERMS: &str = "tls13 is signed TLS 1.3, and tls13-cached the same with the server's chain \
    already at the client. In kemtls the server's certificate holds a KEM key, and in kemtls-pdk \
    the client has that key beforehand. \"chain\" names the signatures in a chain that is sent. A \
    modelled row has an algorithm that exists only as sizes and times. Brackets and ± give 95% \
    confidence intervals, and ? is an end that needs more samples. Compare times only within one \
    run. Published figures are from Stebila's 2021 talk \"Integrating post-quantum cryptography \
    into protocols: the case of TLS\".";

pub(super) fn document(results: &Results) -> Document {
    let chapter = |title: &str, text: &str, charts, tables| Chapter {
        title: title.to_owned(),
        text: text.to_owned(),
        charts,
        tables,
        notes: Vec::new(),
    };
    let differences = network::differences(&results.network);
    let chapters = vec![
        chapter(
            "Bytes",
            "Counted in real handshakes with real chains. \"auth\" is the handshake signatures or \
             the ciphertexts to long-term keys, \"PK sum\" all keys, ciphertexts and signatures, \
             and \"wire\" the handshake's TCP payload. Round trips are those before the client can \
             send its request, without TCP's. A QUIC server may send three times what it has \
             received until it knows the client's address: \"QUIC flight\" is what it has to send \
             by then, and QUIC's round trips are those to the response.",
            charts::bytes(results),
            vec![Table::new(
                "sizes",
                "Bytes of each handshake",
                &results.sizes,
            )],
        ),
        chapter(
            "Latency",
            "Times run from the client's first packet, over an emulated link that drops packets \
             in both directions. A connection that stalls counts as slower than the timeout.",
            charts::latency(results),
            vec![
                Table::new("network", "Times on each link", &results.network),
                Table::new("differences", "Differences, sample by sample", &differences),
                Table::new(
                    "calibration",
                    "The link itself, without TLS",
                    &results.calibration,
                ),
            ],
        ),
        chapter(
            "CPU and memory",
            "Times are means of handshakes in memory. \"public-key\" is the part spent on key \
             exchange, encapsulation, signatures and chains. Stock rustls has the same chain, \
             group and cipher suite, with tickets off.",
            charts::cpu(results),
            handshake::tables(&results.handshake),
        ),
        chapter(
            "Primitives",
            "Medians of interleaved runs. Cycles are those of the time-stamp counter. A ratio \
             above 1 means that ours is faster.",
            charts::kem(results),
            vec![
                Table::new(
                    "primitives",
                    "The scenarios' algorithms",
                    &results.primitives,
                ),
                Table::new("kem", "ML-KEM beside other implementations", &results.kem),
            ],
        ),
    ];
    Document {
        name: "report",
        title: "Signed TLS against KEMTLS",
        findings: findings::all(results),
        warnings: results.warnings(),
        terms: TERMS,
        chapters,
        facts: results.provenance.facts(),
    }
}
