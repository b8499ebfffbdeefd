//! Showing untrusted text and times to people.

use std::fmt::{self, Write};
use std::time::Duration;

use der::DateTime;
use rustls_pki_types::UnixTime;

/// Formats a time as in RFC 3339, in UTC: `2030-01-31T12:00:00Z`.
///
/// A time after the year 9999 is shown as its number of seconds.
pub fn format_time(time: UnixTime) -> String {
    match DateTime::from_unix_duration(Duration::from_secs(time.as_secs())) {
        Ok(date) => date.to_string(),
        Err(_) => time.as_secs().to_string(),
    }
}

/// Text from a certificate, with whatever could steer a terminal or reorder a line escaped.
///
/// This is shared by the project's own crates, and is not part of the API.
pub struct Escaped<'a>(pub &'a str);

impl fmt::Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|c| match c {
            '"' | '\'' | '\\' => f.write_char(c),
            _ => write!(f, "{}", c.escape_debug()),
        })
    }
}
