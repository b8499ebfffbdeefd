//! TLS's presentation language (RFC 9846 section 3). `N` is the width of a length prefix.

use alloc::vec::Vec;

use super::MessageKind;
use crate::Error;

/// Reads from the front of a message. Every shortfall is [`Error::Malformed`].
#[derive(Clone)]
pub(crate) struct Reader<'a> {
    rest: &'a [u8],
    kind: MessageKind,
}

impl<'a> Reader<'a> {
    /// Runs `parse`, which must use up `bytes`.
    pub(crate) fn whole<T>(
        kind: MessageKind,
        bytes: &'a [u8],
        parse: impl FnOnce(&mut Self) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let mut reader = Self { rest: bytes, kind };
        let parsed = parse(&mut reader)?;
        reader.finish()?;
        Ok(parsed)
    }

    pub(crate) fn malformed(&self) -> Error {
        Error::Malformed(self.kind)
    }

    pub(crate) fn finish(&self) -> Result<(), Error> {
        self.ensure(self.is_empty())
    }

    pub(crate) fn ensure(&self, well_formed: bool) -> Result<(), Error> {
        match well_formed {
            true => Ok(()),
            false => Err(self.malformed()),
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.rest.is_empty()
    }

    pub(crate) fn len(&self) -> usize {
        self.rest.len()
    }

    #[cfg(not(target_os = "none"))]
    pub(crate) fn take_rest(&mut self) -> &'a [u8] {
        core::mem::take(&mut self.rest)
    }

    pub(crate) fn skip_rest(&mut self) {
        self.rest = &[];
    }

    pub(crate) fn array<const N: usize>(&mut self) -> Result<&'a [u8; N], Error> {
        let (array, rest) = self
            .rest
            .split_first_chunk()
            .ok_or_else(|| self.malformed())?;
        self.rest = rest;
        Ok(array)
    }

    pub(crate) fn u8(&mut self) -> Result<u8, Error> {
        self.array().map(|&[byte]| byte)
    }

    pub(crate) fn u16(&mut self) -> Result<u16, Error> {
        self.array().copied().map(u16::from_be_bytes)
    }

    pub(crate) fn u32(&mut self) -> Result<u32, Error> {
        self.array().copied().map(u32::from_be_bytes)
    }

    pub(crate) fn u64(&mut self) -> Result<u64, Error> {
        self.array().copied().map(u64::from_be_bytes)
    }

    pub(crate) fn bytes<const N: usize>(&mut self) -> Result<&'a [u8], Error> {
        let prefix = self.array::<N>()?.iter();
        let len = prefix.fold(0, |len, &byte| len << 8 | usize::from(byte));
        self.rest.split_off(..len).ok_or_else(|| self.malformed())
    }

    /// As [`Self::bytes`], for a vector that may not be empty.
    pub(crate) fn filled_bytes<const N: usize>(&mut self) -> Result<&'a [u8], Error> {
        let bytes = self.bytes::<N>()?;
        self.ensure(!bytes.is_empty())?;
        Ok(bytes)
    }

    pub(crate) fn nested<const N: usize>(&mut self) -> Result<Self, Error> {
        Ok(Self {
            rest: self.bytes::<N>()?,
            kind: self.kind,
        })
    }

    /// A vector of items that `item` reads one at a time.
    pub(crate) fn list<const N: usize, T>(
        &mut self,
        mut item: impl FnMut(&mut Self) -> Result<T, Error>,
    ) -> Result<Vec<T>, Error> {
        let mut list = self.nested::<N>()?;
        let mut items = Vec::new();
        while !list.is_empty() {
            items.push(item(&mut list)?);
        }
        Ok(items)
    }

    /// As [`Self::list`], for a vector that can have thousands of items. They stay where they lie.
    pub(crate) fn items<const N: usize, T>(
        &mut self,
        read: ReadItem<'a, T>,
    ) -> Result<Items<'a, T>, Error> {
        let encoded = self.nested::<N>()?;
        let (mut rest, mut len) = (encoded.clone(), 0);
        while !rest.is_empty() {
            read(&mut rest)?;
            len += 1;
        }
        Ok(Items { encoded, read, len })
    }

    /// As [`Self::items`], for a vector that may not be empty.
    pub(crate) fn filled_items<const N: usize, T>(
        &mut self,
        read: ReadItem<'a, T>,
    ) -> Result<Items<'a, T>, Error> {
        let items = self.items::<N, T>(read)?;
        self.ensure(items.len > 0)?;
        Ok(items)
    }

    pub(crate) fn codes<const N: usize>(&mut self) -> Result<Codes<'a>, Error> {
        let (pairs, odd_byte) = self.filled_bytes::<N>()?.as_chunks();
        self.ensure(odd_byte.is_empty())?;
        Ok(Codes(pairs))
    }
}

type ReadItem<'a, T> = fn(&mut Reader<'a>) -> Result<T, Error>;

/// A vector whose items are all well formed. Each walk over it reads them again.
pub(crate) struct Items<'a, T> {
    encoded: Reader<'a>,
    read: ReadItem<'a, T>,
    len: usize,
}

impl<'a, T> Items<'a, T> {
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = T> + use<'a, T> {
        let (mut rest, read) = (self.encoded.clone(), self.read);
        (0..self.len).map_while(move |_| read(&mut rest).ok())
    }
}

/// A non-empty list of 16-bit code points.
#[derive(Clone, Copy)]
pub(crate) struct Codes<'a>(&'a [[u8; 2]]);

impl<'a> Codes<'a> {
    pub(crate) fn iter(self) -> impl Iterator<Item = u16> + 'a {
        self.0.iter().map(|&pair| u16::from_be_bytes(pair))
    }

    pub(crate) fn contains(self, code: u16) -> bool {
        self.0.contains(&code.to_be_bytes())
    }
}

/// Writes to the end of a message. The caller sees to it that each length fits its prefix.
pub(crate) trait Put {
    fn put_u16(&mut self, value: u16);

    fn put_nested<const N: usize>(&mut self, contents: impl FnOnce(&mut Self));

    fn put_bytes<const N: usize>(&mut self, bytes: &[u8]);

    fn put_codes<const N: usize>(&mut self, codes: impl IntoIterator<Item = u16>) {
        self.put_nested::<N>(|out| codes.into_iter().for_each(|code| out.put_u16(code)));
    }

    fn put_extension(&mut self, extension: u16, contents: impl FnOnce(&mut Self)) {
        self.put_u16(extension);
        self.put_nested::<2>(contents);
    }
}

/// Writes the length of the rest into the first `width` bytes.
fn fill_prefix(vector: &mut [u8], width: usize) {
    let len = ((vector.len() - width) as u32).to_be_bytes();
    vector[..width].copy_from_slice(&len[4 - width..]);
}

impl Put for Vec<u8> {
    fn put_u16(&mut self, value: u16) {
        self.extend_from_slice(&value.to_be_bytes());
    }

    fn put_nested<const N: usize>(&mut self, contents: impl FnOnce(&mut Self)) {
        self.extend_from_slice(&[0; N]);
        let start = self.len();
        contents(self);
        fill_prefix(&mut self[start - N..], N);
    }

    fn put_bytes<const N: usize>(&mut self, bytes: &[u8]) {
        self.put_nested::<N>(|out| out.extend_from_slice(bytes));
    }
}
