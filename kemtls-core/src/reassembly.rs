//! Cuts handshake bytes into messages. Nothing else can make a [`Message`], or an [`Aligned`].

use alloc::borrow::Cow;
use alloc::vec::Vec;
use core::mem;

use crate::msgs::HEADER_LEN;
use crate::{Error, MessageKind, Violation};

/// The start of a message whose end is still to come.
#[derive(Default)]
pub(crate) struct Partial(Vec<u8>);

impl Partial {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn memory(&self) -> usize {
        self.0.capacity()
    }

    /// How much of `input` belongs to the message that has begun, or else to the next.
    #[cfg(not(target_os = "none"))]
    pub(crate) fn share_of(&self, input: &[u8]) -> usize {
        let mut length = self.0.iter().chain(input).skip(1);
        let (Some(&high), Some(&middle), Some(&low)) =
            (length.next(), length.next(), length.next())
        else {
            return input.len();
        };
        let whole = HEADER_LEN + u32::from_be_bytes([0, high, middle, low]) as usize;
        input.len().min(whole - self.0.len())
    }

    /// Follow this with [`Messages::into_partial`].
    pub(crate) fn join<'a>(&mut self, fragment: &'a [u8]) -> Messages<'a> {
        let mut start = mem::take(&mut self.0);
        let Some(&[_, high, middle, low]) = start.first_chunk() else {
            return Messages::of(start, fragment);
        };
        // The buffer doubles, but not past the length in the header, which has been checked.
        let whole = HEADER_LEN + u32::from_be_bytes([0, high, middle, low]) as usize;
        let needed = start.len() + fragment.len();
        // A device has one peer, and a small heap in which each step would leave a hole.
        let wanted = if cfg!(target_os = "none") {
            whole
        } else {
            2 * needed
        };
        if needed > start.capacity() {
            start.reserve_exact(wanted.min(whole).max(needed) - start.len());
        }
        Messages::of(start, fragment)
    }
}

/// The messages that end in one fragment. Those that also begin in it are not copied.
pub(crate) struct Messages<'a> {
    bytes: Cow<'a, [u8]>,
    used: usize,
}

impl<'a> Messages<'a> {
    fn of(mut start: Vec<u8>, fragment: &'a [u8]) -> Self {
        let bytes = if start.is_empty() {
            Cow::Borrowed(fragment)
        } else {
            start.extend_from_slice(fragment);
            Cow::Owned(start)
        };
        Self { bytes, used: 0 }
    }

    /// `admit` sees a message's type and the length of its body as soon as its header is whole.
    pub(crate) fn next(
        &mut self,
        admit: impl FnOnce(u8, usize) -> Result<MessageKind, Error>,
    ) -> Result<Option<Message<'_>>, Error> {
        let rest = &self.bytes[self.used..];
        let Some(&[code, high, middle, low]) = rest.first_chunk() else {
            return Ok(None);
        };
        let body_len = u32::from_be_bytes([0, high, middle, low]) as usize;
        let kind = admit(code, body_len)?;
        let Some((bytes, after)) = rest.split_at_checked(HEADER_LEN + body_len) else {
            return Ok(None);
        };
        self.used += bytes.len();
        Ok(Some(Message {
            kind,
            bytes,
            is_last: after.is_empty(),
        }))
    }

    pub(crate) fn into_partial(self) -> Partial {
        Partial(match self.used {
            0 => self.bytes.into_owned(),
            used => self.bytes[used..].to_vec(),
        })
    }
}

/// A whole message from the peer, of a type that the current state expects.
#[derive(Clone, Copy)]
pub(crate) struct Message<'a> {
    pub(crate) kind: MessageKind,
    /// Header and body, as they enter the transcript.
    pub(crate) bytes: &'a [u8],
    is_last: bool,
}

/// Evidence that nothing follows a message under its key, which a change of read key demands.
#[derive(Clone, Copy)]
pub(crate) struct Aligned(());

impl<'a> Message<'a> {
    pub(crate) fn body(&self) -> &'a [u8] {
        &self.bytes[HEADER_LEN..]
    }

    /// RFC 9846 section 5.1.
    pub(crate) fn aligned(&self) -> Result<Aligned, Error> {
        if !self.is_last {
            return Err(Violation::DataAfterLastMessage.into());
        }
        Ok(Aligned(()))
    }
}
