//! A UDP socket as one end of a QUIC connection.

use std::io;
use std::net::UdpSocket;
use std::os::fd::AsFd;
use std::time::Instant;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, ppoll};

use crate::lab::quic::over_udp::Port;

impl Port for UdpSocket {
    fn send(&mut self, datagram: &[u8]) -> io::Result<()> {
        UdpSocket::send(self, datagram).map(drop)
    }

    /// A socket's own timeout counts in the kernel's ticks, which is too coarse for pacing.
    fn receive(&mut self, buffer: &mut [u8], until: Instant) -> io::Result<Option<usize>> {
        let wait = until.saturating_duration_since(Instant::now());
        let watched = PollFd::new(self.as_fd(), PollFlags::POLLIN);
        match ppoll(&mut [watched], Some(wait.into()), None) {
            Ok(0) | Err(Errno::EINTR) => Ok(None),
            Ok(_) => self.recv(buffer).map(Some),
            Err(error) => Err(error.into()),
        }
    }
}
