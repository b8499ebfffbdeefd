//! The file of ticket keys that several servers share.
//!
//! A key is `next` for one rotation before it is `current`. So servers that are one rotation apart
//! open each other's tickets, whichever of them is ahead.

use std::fmt::Write as _;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use kem_certs::atomic::{self, Access, Draft};
use kem_suite::{Entropy, SystemEntropy};
use kemtls_core::TicketKeys;
use zeroize::Zeroizing;

use crate::shared::console;
use crate::shared::failure::Failure;

const MAGIC: &str = "kemtls-ticket-keys";
const VERSION: &str = "1";
const TICKET_LIFETIME_SECONDS: u64 = TicketKeys::TICKET_LIFETIME.as_secs();
const MAX_PREVIOUS: usize = 64;
const MAX_FILE_LEN: usize = 64 << 10;

pub enum Change {
    /// With `force`, in place of other keys.
    Create {
        force: bool,
    },
    Rotate,
}

type Secret = Zeroizing<[u8; 32]>;

struct KeyFile {
    current: Secret,
    next: Secret,
    /// Each with the time at which it stopped sealing, newest first.
    previous: Vec<(Secret, u64)>,
}

pub fn write(path: &Path, change: Change) -> Result<(), Failure> {
    let _turn = wait_for_turn(path).map_err(|error| Failure::of_file(path, &error))?;
    let (keys, replace) = match change {
        Change::Create { force } => {
            // Another file is neither to be lost nor to pass on its permissions.
            if path.exists() && KeyFile::read(path).is_err() {
                let cause = "it exists, and holds no ticket keys; remove it, or name another file";
                return Err(Failure::about(path.display(), cause));
            }
            let keys = KeyFile {
                current: new_secret()?,
                next: new_secret()?,
                previous: Vec::new(),
            };
            (keys, force)
        }
        Change::Rotate => {
            let keys =
                KeyFile::read(path)?.rotated(new_secret()?, crate::shared::clock::now().as_secs());
            (keys, true)
        }
    };
    let draft = Draft::new(path, keys.to_text().as_bytes(), Access::Secret);
    let written = draft.and_then(if replace {
        Draft::replace
    } else {
        Draft::create
    });
    written.map_err(|error| match error.kind() {
        io::ErrorKind::AlreadyExists => Failure::about(
            path.display(),
            "it exists; use `kemtls ticket-keys rotate`, or --force to void every ticket",
        ),
        _ => Failure::of_file(path, &error),
    })?;
    console::say(format_args!(
        "wrote {}; copy it to each server's --ticket-keys, and reload them",
        path.display()
    ));
    Ok(())
}

/// Locks the file's directory, since a lock on the file would be lost when that is replaced.
fn wait_for_turn(path: &Path) -> io::Result<Option<File>> {
    if !cfg!(unix) {
        return Ok(None);
    }
    let directory = File::open(atomic::parent(&atomic::resolve(path)))?;
    if directory.try_lock().is_err() {
        let path = path.display();
        console::say(format_args!(
            "waiting for another program to finish with {path}"
        ));
        directory.lock()?;
    }
    Ok(Some(directory))
}

pub fn read(path: &Path) -> Result<TicketKeys, Failure> {
    let file = KeyFile::read(path)?;
    let previous = file.previous.iter().map(|(secret, _)| &**secret);
    Ok(TicketKeys::shared(
        &file.current,
        previous.chain([&*file.next]),
    ))
}

fn new_secret() -> Result<Secret, Failure> {
    let mut secret = Secret::default();
    SystemEntropy.fill(&mut *secret)?;
    Ok(secret)
}

impl KeyFile {
    fn rotated(mut self, next: Secret, now: u64) -> Self {
        self.previous.insert(0, (self.current, now));
        let has_live_tickets = |retired: u64| now.saturating_sub(retired) < TICKET_LIFETIME_SECONDS;
        self.previous
            .retain(|(_, retired)| has_live_tickets(*retired));
        self.previous.truncate(MAX_PREVIOUS);
        Self {
            current: self.next,
            next,
            previous: self.previous,
        }
    }

    fn read(path: &Path) -> Result<Self, Failure> {
        let mut bytes = Zeroizing::new(Vec::with_capacity(MAX_FILE_LEN + 2));
        File::open(path)
            .and_then(|file| file.take(MAX_FILE_LEN as u64 + 1).read_to_end(&mut bytes))
            .map_err(|error| Failure::of_file(path, &error))?;
        let parsed = match str::from_utf8(&bytes) {
            Ok("") => Err("the file is empty; copy it again".into()),
            Ok(text) if text.len() <= MAX_FILE_LEN => Self::parse(text),
            _ => Err("this is no ticket key file, which is UTF-8 text of at most 64 KiB".into()),
        };
        parsed.map_err(|cause| Failure::about(path.display(), cause))
    }

    /// No error quotes the file, as any part of it may be a key.
    fn parse(text: &str) -> Result<Self, String> {
        let mut lines = (1..)
            .zip(
                text.trim_start_matches('\u{feff}')
                    .lines()
                    .flat_map(|line| line.split('\r')),
            )
            .map(|(number, line)| (number, line.split_whitespace().collect::<Vec<_>>()))
            .filter(|(_, words)| words.first().is_some_and(|word| !word.starts_with('#')));
        match lines.next().unwrap_or_default().1[..] {
            [MAGIC, VERSION] => {}
            [MAGIC, _] => {
                return Err(format!(
                    "this build reads only version {VERSION} of the ticket key file"
                ));
            }
            _ => {
                return Err(
                    "this is no ticket key file; `kemtls ticket-keys create` makes one".into(),
                );
            }
        }
        let (mut current, mut next, mut previous) = (None, None, Vec::new());
        for (number, words) in lines {
            let damaged = || format!("line {number} is damaged or repeated; copy the file again");
            let secret = |hex| parse_secret(hex).ok_or_else(damaged);
            match words[..] {
                ["current", hex] if current.is_none() => current = Some(secret(hex)?),
                ["next", hex] if next.is_none() => next = Some(secret(hex)?),
                ["previous", hex, time] => {
                    previous.push((secret(hex)?, time.parse().map_err(|_| damaged())?));
                }
                _ => return Err(damaged()),
            }
        }
        let missing = |role| format!("the {role} key is missing; copy the file again");
        Ok(Self {
            current: current.ok_or_else(|| missing("current"))?,
            next: next.ok_or_else(|| missing("next"))?,
            previous,
        })
    }

    fn to_text(&self) -> Zeroizing<String> {
        // Reserved at once, so that growing leaves no copy behind.
        let mut text = Zeroizing::new(String::with_capacity(MAX_FILE_LEN));
        let mut put = |role: &str, secret: &Secret, suffix: &str| {
            let _ = writeln!(text, "{role} {}{suffix}", *encode_secret(secret));
        };
        put(&format!("{MAGIC} {VERSION}\nnext"), &self.next, "");
        put("current", &self.current, "");
        for (secret, retired) in &self.previous {
            put("previous", secret, &format!(" {retired}"));
        }
        text
    }
}

fn parse_secret(hex: &str) -> Option<Secret> {
    let mut secret = Secret::default();
    let len = base16ct::mixed::decode(hex, &mut *secret).ok()?.len();
    (len == secret.len()).then_some(secret)
}

fn encode_secret(secret: &Secret) -> Zeroizing<String> {
    Zeroizing::new(base16ct::lower::encode_string(&**secret))
}

#[cfg(test)]
mod tests {
    use super::*;

    const FIXTURE: &str = include_str!("../../tests/fixtures/ticket-keys-v1.txt");
    const RETIRED: u64 = 1_790_000_000;

    #[test]
    fn version_1_is_read_and_written_unchanged() {
        let file = KeyFile::parse(FIXTURE).unwrap();
        assert_eq!((*file.next, *file.current), ([0xaa; 32], [0xbb; 32]));
        assert_eq!(file.previous, [(Secret::new([0xcc; 32]), RETIRED)]);
        assert_eq!(*file.to_text(), FIXTURE);
    }

    #[test]
    fn a_file_that_an_editor_saved_is_read() {
        let edited = format!("\u{feff}# for the db tier\n\n{FIXTURE}\n").replace('\n', " \r\n");
        for text in [edited, FIXTURE.replace('\n', "\r")] {
            assert_eq!(*KeyFile::parse(&text).unwrap().to_text(), FIXTURE);
        }
    }

    #[test]
    fn a_key_is_kept_for_as_long_as_its_tickets_live() {
        let rotate = |now| {
            KeyFile::parse(FIXTURE)
                .unwrap()
                .rotated([1; 32].into(), now)
        };
        let firsts = |file: &KeyFile| file.previous.iter().map(|key| key.0[0]).collect::<Vec<_>>();
        let early = rotate(RETIRED + TICKET_LIFETIME_SECONDS - 1);
        assert_eq!((early.next[0], early.current[0]), (1, 0xaa));
        assert_eq!(firsts(&early), [0xbb, 0xcc]);
        assert_eq!(firsts(&rotate(RETIRED + TICKET_LIFETIME_SECONDS)), [0xbb]);
    }

    #[test]
    fn damage_is_named_without_quoting_a_key() {
        for (from, to, expected) in [
            ("keys 1", "keys 2", "only version 1"),
            ("kemtls-", "", "no ticket key file"),
            ("current bb", "current ", "line 3"),
            ("current bb", "current bbbb", "line 3"),
            ("current bb", "current zz", "line 3"),
            ("current", "next", "line 3"),
            ("current", "# current", "current key is missing"),
            (" 179", " x179", "line 4"),
        ] {
            let error = KeyFile::parse(&FIXTURE.replace(from, to)).err().unwrap();
            assert!(
                error.contains(expected) && !error.contains("bbbb"),
                "{error}"
            );
        }
    }
}
