//! The lines of `--trace`.

use kemtls_core::{Event, Field, FieldKind, KeyStage, Observer, Side};

use crate::shared::console;

pub(crate) fn printer(label: String) -> impl Observer {
    move |event: &Event<'_>| {
        if let Some(line) = line(event) {
            console::say(format_args!("{label}{line}"));
        }
    }
}

fn line(event: &Event<'_>) -> Option<String> {
    let (sender, name, len, key, fields) = match *event {
        Event::Message {
            sender,
            kind,
            len,
            key,
            fields,
            ..
        } => (sender, kind.to_string(), len, key, fields),
        Event::Data {
            sender,
            len,
            key: key @ KeyStage::EarlyData,
            ..
        } => (sender, "0-RTT data".to_owned(), len, key, &[][..]),
        Event::Alert { sender, alert, .. } => {
            return Some(format!("{} alert {alert}", arrow(sender)));
        }
        _ => return None,
    };
    let (arrow, key, fields) = (arrow(sender), key.label(sender), list_fields(fields));
    let line = format!("{arrow} {name:<19} {len:>6} bytes  {key:<14}  {fields}");
    Some(line.trim_end().to_owned())
}

fn arrow(sender: Side) -> &'static str {
    match sender {
        Side::Client => "client -> server",
        Side::Server => "server -> client",
    }
}

fn list_fields(fields: &[Field]) -> String {
    let describe = |field: &Field| {
        let name = match field.kind {
            FieldKind::EphemeralKey | FieldKind::EphemeralCiphertext => "key share",
            FieldKind::AuthenticationCiphertext => "ciphertext",
            FieldKind::CertificateKey => "key",
            FieldKind::CertificateSignature | FieldKind::HandshakeSignature => "signature",
            _ => "other",
        };
        format!("{name} {}", field.len)
    };
    fields.iter().map(describe).collect::<Vec<_>>().join(", ")
}
