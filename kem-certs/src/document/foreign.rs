//! Other tools' formats, which we do not read, and the commands that convert them.

use crate::text::Escaped;

const PKCS12: &str = "convert it with `openssl pkcs12 -in FILE -noenc -out NEW.pem`";

/// What to say of a binary file. NSS and Java write BER, so only the first bytes are looked at.
pub(super) fn of_file(file: &[u8]) -> Option<String> {
    // The start of the OID of a PKCS#7 content type, which PKCS#12 has after its version.
    const CONTENT_TYPE: &[u8] = b"\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x07";
    let find = |bytes: &[u8]| {
        file.windows(bytes.len())
            .take(16)
            .position(|at| at == bytes)
    };
    let content_type = find(CONTENT_TYPE);
    let (format, advice) = match file {
        [0x30, ..] if find(b"\x02\x01\x03\x30").is_some_and(|at| Some(at) < content_type) => {
            ("a PKCS#12 key store", PKCS12)
        }
        [0x30, ..] if content_type.is_some() => (
            "PKCS#7",
            "convert it with `openssl pkcs7 -print_certs -inform DER -in FILE -out NEW.pem`",
        ),
        [0xfe, 0xed, 0xfe, 0xed, ..] | [0xce, 0xce, 0xce, 0xce, ..] => (
            "a Java key store",
            "convert it with `keytool -importkeystore -deststoretype PKCS12`, then `openssl pkcs12`",
        ),
        _ if file.starts_with(b"SQLite format 3\0") => (
            "an NSS or other SQLite database",
            "export from it with `certutil -L -a`, or with `pk12util -o`, then `openssl pkcs12`",
        ),
        _ => return None,
    };
    Some(format!(
        "this is {format}, which is not supported; {advice}"
    ))
}

/// What to say of a PEM block with a label that is not one of ours.
pub(super) fn of_label(label: &str) -> String {
    let advice = match label {
        "PKCS7" | "PKCS #7 SIGNED DATA" | "CMS" => {
            "convert it with `openssl pkcs7 -print_certs -in FILE -out NEW.pem`"
        }
        "TRUSTED CERTIFICATE" => "convert it with `openssl x509 -in FILE -out NEW.pem`",
        "RSA PUBLIC KEY" => "convert it with `openssl rsa -RSAPublicKey_in -pubout -in FILE`",
        "OPENSSH PRIVATE KEY" => "convert a copy with `ssh-keygen -p -m PKCS8 -f COPY`",
        _ => "convert it with openssl",
    };
    let label = Escaped(label).to_string();
    format!("a PEM block of type {label:.40} is not supported; {advice}")
}
