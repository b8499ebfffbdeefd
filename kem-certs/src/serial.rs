//! Certificate serial numbers.

use std::fmt;
use std::str::FromStr;

use crate::Error;
use crate::key::random;

/// A certificate's serial number. As text it is hexadecimal; colons and `0x` are accepted.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Serial(Vec<u8>);

impl Serial {
    /// 126 random bits, laid out so that the number is positive and always 16 bytes long.
    pub(crate) fn random() -> Result<Self, Error> {
        let mut bytes = random::<16>()?;
        bytes[0] = bytes[0] & 0x3f | 0x40;
        Ok(Self(bytes.to_vec()))
    }

    pub(crate) fn from_bytes(mut bytes: &[u8]) -> Self {
        while let [0, _, ..] = bytes {
            bytes = &bytes[1..];
        }
        Self(bytes.to_vec())
    }

    /// The number, big-endian and without leading zeros.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }
}

impl FromStr for Serial {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let mut digits = text.trim().trim_start_matches("0x").replace(':', "");
        if digits.len() % 2 == 1 {
            digits.insert(0, '0');
        }
        match hex::decode(digits) {
            Ok(bytes) if (1..=21).contains(&bytes.len()) => Ok(Self::from_bytes(&bytes)),
            _ => Err(Error::invalid_text(
                text,
                "a serial number is up to 20 bytes in hexadecimal",
            )),
        }
    }
}

impl fmt::Display for Serial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&hex::encode(&self.0))
    }
}

impl fmt::Debug for Serial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Serial({self})")
    }
}
