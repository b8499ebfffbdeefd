use std::fs;
use std::path::Path;

use kem_certs::{CrlParams, Document, DocumentKind, ErrorKind, files};

use super::*;

pub(super) fn with_file<T>(contents: &[u8], read: impl FnOnce(&Path) -> T) -> T {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("input");
    fs::write(&path, contents).unwrap();
    read(&path)
}

fn pem(certificates: &[&Cert]) -> String {
    certificates
        .iter()
        .map(|cert| Document::new(DocumentKind::Certificate, cert.as_ref()).to_pem())
        .collect()
}

#[test]
fn files_as_people_save_them_read_like_the_clean_one() {
    let (pki, unrelated) = (
        Pki::new(),
        Pki::with(CaParams::new("Other"), CaParams::new("Other CA")),
    );
    let (leaf, ca, root) = (&pki.leaf, pki.ca.certificate(), pki.root.certificate());
    let key = pki.key.to_pem();
    let clean = pem(&[leaf, ca]) + &key;
    let commented_out: String = pem(&[&unrelated.leaf])
        .lines()
        .map(|line| format!("# {line}\n"))
        .collect();
    let texts = [
        clean.clone(),
        clean.replace('\n', "\r\n"),
        clean.replace('\n', "\r"),
        clean.replace('\n', " \n\t  "),
        clean.replace('\n', " "),
        clean.replace("-----\n-----", "----------"),
        clean.trim_end().to_owned(),
        format!("\u{feff}{}\u{feff}{}{}", pem(&[leaf]), pem(&[ca]), *key),
        format!(
            "# a comment\nCertificate:\n    Data:\n        Version: 3 (0x2)\n{clean}trailing text\n"
        ),
        format!("0 s:CN=db\n{commented_out}{clean}"),
        format!("-----BEGIN EC PARAMETERS-----\nAA==\n-----END EC PARAMETERS-----\n{clean}"),
        format!("{}{}", *key, pem(&[root, ca, leaf])),
        format!(
            "{}{}",
            pem(&[ca, unrelated.ca.certificate(), leaf, leaf, root, ca]),
            *key
        ),
    ];
    let binary = [
        [&leaf[..], ca, pki.key.pkcs8()].concat(),
        [pki.key.pkcs8(), root, ca, leaf, b"\r\n"].concat(),
        format!("\u{feff}{clean}")
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect(),
        [b"caf\xe9\n", clean.as_bytes()].concat(),
    ];
    for (index, file) in texts
        .map(String::into_bytes)
        .into_iter()
        .chain(binary)
        .enumerate()
    {
        with_file(&file, |path| {
            assert_eq!(
                files::credential(path, path).unwrap().chain(),
                pki.chain(),
                "variant {index}"
            );
            assert_eq!(files::chain(path).unwrap(), pki.chain(), "variant {index}");
            assert_eq!(
                files::public_key(path).unwrap(),
                *pki.key.public_key(),
                "variant {index}"
            );
        });
    }
}

#[test]
fn der_is_recognised_by_its_shape() {
    let pki = Pki::new();
    let crl = pki.ca.crl(&CrlParams::new(1, [])).unwrap();
    let request = |key| {
        Document::parse_all(
            kem_certs::enroll::Request::new(key, &names(&[HOST]))
                .unwrap()
                .to_pem()
                .as_bytes(),
        )
        .unwrap()
    };
    for (der, kind) in [
        (&crl[..], DocumentKind::Crl),
        (pki.key.public_key().spki(), DocumentKind::PublicKey),
        (request(&pki.key)[0].der(), DocumentKind::KemRequest),
        (request(pki.ca.key())[0].der(), DocumentKind::SignedRequest),
    ] {
        assert_eq!(Document::parse_all(der).unwrap()[0].kind(), kind);
    }
}

#[test]
fn a_damaged_file_is_named_with_its_cause() {
    let pki = Pki::new();
    let chain = pem(&[&pki.leaf, pki.ca.certificate()]);
    for (contents, cause) in [
        (&chain.as_bytes()[..chain.len() - 100], "truncated"),
        (&chain.as_bytes()[100..], "truncated"),
        (&pki.leaf[..500], "truncated"),
        (chain.replacen("MII", "M?I", 1).as_bytes(), "base64"),
        (b"", "empty"),
        (b"hello", "neither PEM nor"),
        (
            b"-----BEGIN PKCS7-----\nAA==\n-----END PKCS7-----",
            "openssl pkcs7 -print_certs",
        ),
        (
            b"\x30\x80\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x07\x02",
            "PKCS#7",
        ),
        (
            b"\x30\x80\x02\x01\x03\x30\x80\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x07\x01",
            "openssl pkcs12",
        ),
        (b"\xfe\xed\xfe\xed\0\0\0\x02", "keytool"),
        (b"SQLite format 3\0", "pk12util"),
        (
            b"-----BEGIN TRUSTED CERTIFICATE-----\nAA==\n-----END TRUSTED CERTIFICATE-----",
            "openssl x509",
        ),
        (
            b"-----BEGIN CERTIFICATE-----\nAA==\n-----END X509 CRL-----",
            "no END line",
        ),
        (pki.key.to_pem().as_bytes(), "found a private key"),
    ] {
        assert_says(
            with_file(contents, |path| files::certificates(path)),
            &["input: ", cause],
        );
    }
    let two_keys = format!("{}{}", *pki.key.to_pem(), *kem_key().to_pem());
    assert_says(
        with_file(two_keys.as_bytes(), |path| files::private_key(path)),
        &["2 different"],
    );
    assert_says(files::certificates("no-such-file"), &["no-such-file: "]);
}

#[test]
fn a_file_over_the_limit_is_refused() {
    let result = with_file(b"", |path| {
        fs::File::options()
            .write(true)
            .open(path)
            .unwrap()
            .set_len((16 << 20) + 1)
            .unwrap();
        files::certificates(path)
    });
    assert_says(result, &["input: ", "16 MiB"]);
    #[cfg(unix)]
    assert_says(files::private_key("/dev/zero"), &["/dev/zero: ", "16 MiB"]);
}

#[test]
fn swapped_or_mismatched_files_are_both_named() {
    let (pki, dir) = (Pki::new(), tempfile::tempdir().unwrap());
    let [chain, key, other] =
        ["chain.pem", "right.key", "other.key"].map(|name| dir.path().join(name));
    fs::write(&chain, pem(&[&pki.leaf])).unwrap();
    fs::write(&key, pki.key.to_pem()).unwrap();
    fs::write(&other, kem_key().to_pem()).unwrap();
    assert_says(
        files::credential(&key, &chain),
        &["chain.pem", "right.key", "swapped"],
    );
    assert_says(
        files::credential(&chain, &other),
        &["chain.pem", "other.key", "does not belong"],
    );
    let error = files::credential(&chain, &other).unwrap_err();
    assert_eq!(
        (error.kind(), error.file()),
        (ErrorKind::KeyMismatch, Some(&*other))
    );
    let error = kem_certs::Credential::new(Vec::new(), pki.key).unwrap_err();
    assert_eq!((error.kind(), error.file()), (ErrorKind::KeyMismatch, None));
}

#[test]
#[cfg(target_os = "linux")]
fn a_chain_and_its_key_can_come_through_one_pipe() {
    use std::io::Write;
    use std::os::fd::AsRawFd;

    let (pki, (reader, mut writer)) = (Pki::new(), std::io::pipe().unwrap());
    write!(writer, "{}{}", pem(&[&pki.leaf]), *pki.key.to_pem()).unwrap();
    drop(writer);
    let path = format!("/dev/fd/{}", reader.as_raw_fd());
    assert_eq!(files::credential(&path, &path).unwrap().chain(), [pki.leaf]);
}

#[test]
#[cfg(unix)]
fn a_draft_keeps_or_sets_the_mode_as_asked_and_leaves_nothing_behind() {
    use std::os::unix::fs::{PermissionsExt, symlink};

    use kem_certs::atomic::{Access, Draft};

    with_file(b"old", |path| {
        let link = path.with_file_name("link");
        symlink(path, &link).unwrap();
        fs::set_permissions(path, fs::Permissions::from_mode(0o640)).unwrap();
        let state = |path| {
            let mode = fs::metadata(path).unwrap().permissions().mode() & 0o777;
            format!("{} {mode:o}", fs::read_to_string(path).unwrap())
        };
        let draft = |text: &str, access| Draft::new(&link, text.as_bytes(), access).unwrap();
        assert!(draft("new", Access::Secret).create().is_err());
        draft("shared", Access::Secret).replace().unwrap();
        draft("private", Access::OwnerOnly).replace().unwrap();
        assert_eq!([state(path), state(&link)], ["shared 640", "private 600"]);
        assert_eq!(fs::read_dir(path.parent().unwrap()).unwrap().count(), 2);
    });
}
