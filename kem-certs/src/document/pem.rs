//! Finding the PEM blocks in a text. `der::pem` decodes them, and takes only RFC 7468's strict
//! form, so each is first freed from what editors and other tools have done to its white space.

use der::pem::{BASE64_WRAP_WIDTH, decode};
use zeroize::Zeroizing;

use crate::Error;
use crate::text::Escaped;

pub(super) const BEGIN: &str = "-----BEGIN ";
const END: &str = "-----END ";
const DASHES: &str = "-----";

pub(super) struct Block<'a> {
    pub(super) label: &'a str,
    body: &'a str,
}

/// The blocks that are not commented out.
pub(super) fn blocks(text: &str) -> Result<Vec<Block<'_>>, Error> {
    let mut blocks = Vec::new();
    let mut sections = text.split(BEGIN);
    let mut before = sections.next().unwrap_or_default();
    check_no_stray_end(before)?;
    for section in sections {
        let line_start = before.rsplit(['\n', '\r']).next().unwrap_or_default();
        before = section;
        if line_start.trim_start().starts_with('#') {
            continue;
        }
        let (label, rest) = section.split_once(DASHES).unwrap_or(("last", ""));
        let Some((body, after)) = rest.split_once(&format!("{END}{label}{DASHES}")) else {
            let label = Escaped(label.lines().next().unwrap_or_default()).to_string();
            return Err(Error::malformed(format!(
                "the {label:.40} block has no END line, so the file is truncated; copy it again"
            )));
        };
        check_no_stray_end(after)?;
        super::check_count(blocks.len())?;
        blocks.push(Block { label, body });
    }
    Ok(blocks)
}

/// A file that has lost its start would otherwise read as a chain without its leaf.
fn check_no_stray_end(text: &str) -> Result<(), Error> {
    let mut lines = text.split(['\n', '\r']);
    if lines.any(|line| line.trim_start().starts_with(END)) {
        return Err(Error::malformed(
            "a PEM block has no BEGIN line, so the file is truncated; copy it again",
        ));
    }
    Ok(())
}

impl Block<'_> {
    pub(super) fn decode(&self) -> Result<Zeroizing<Vec<u8>>, Error> {
        let Self { label, body } = *self;
        if body.trim_start().starts_with("Proc-Type:") {
            return Err(Error::malformed(
                "the key has OpenSSL's legacy encryption; convert it with `openssl pkcs8 -topk8`",
            ));
        }
        // Reserved in full, so that growing leaves no copy of a key behind.
        let len = body.len() + body.len() / BASE64_WRAP_WIDTH + 2 * label.len() + 40;
        let mut strict = Zeroizing::new(String::with_capacity(len));
        strict.extend([BEGIN, label, DASHES]);
        for (index, c) in body.chars().filter(|c| !c.is_whitespace()).enumerate() {
            if index % BASE64_WRAP_WIDTH == 0 {
                strict.push('\n');
            }
            strict.push(c);
        }
        strict.extend(["\n", END, label, DASHES]);

        let mut der = Zeroizing::new(vec![0; body.len()]);
        let Ok((_, decoded)) = decode(strict.as_bytes(), &mut der) else {
            let cause = format_args!("the {label} block is not valid base64; copy it again");
            return Err(Error::malformed(cause));
        };
        let len = decoded.len();
        der.truncate(len);
        Ok(der)
    }
}
