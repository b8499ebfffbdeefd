//! The thread that carries packets between the two TUN devices.

use std::collections::{BTreeMap, HashMap};
use std::io::ErrorKind;
use std::net::{Ipv4Addr, Shutdown, SocketAddrV4};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::Instant;

use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, ppoll};
use tappers::linux::Tun;

use super::pcap::Capture;
use crate::lab::sweep::MAX_MTU;
use crate::network::lane::Lane;
use crate::network::link::Traffic;

/// Indices of the devices, and of the lanes that begin at them.
const CLIENT: usize = 0;
const SERVER: usize = 1;

#[derive(Clone, Copy)]
pub(super) enum Protocol {
    Tcp = 6,
    Udp = 17,
}

/// The protocol number and the client's address.
type FlowKey = (u8, SocketAddrV4);

#[derive(Default)]
struct Flows(Mutex<HashMap<FlowKey, ([Lane; 2], Traffic)>>);

impl Flows {
    fn lock(&self) -> MutexGuard<'_, HashMap<FlowKey, ([Lane; 2], Traffic)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(super) struct Forwarder {
    flows: Arc<Flows>,
    /// The thread ends when this is closed.
    lifeline: UnixStream,
    thread: Mutex<Option<JoinHandle<Result<()>>>>,
}

impl Forwarder {
    /// `devices` are the client's and the server's.
    pub(super) fn start(devices: [Tun; 2], capture: Option<Capture>) -> Result<Self> {
        let flows = Arc::<Flows>::default();
        let (lifeline, other_end) = UnixStream::pair()?;
        let pump = Pump {
            devices,
            flows: flows.clone(),
            in_flight: BTreeMap::new(),
            serial: 0,
            capture,
        };
        let thread = std::thread::Builder::new().spawn(move || pump.run(&other_end))?;
        Ok(Self {
            flows,
            lifeline,
            thread: Mutex::new(Some(thread)),
        })
    }

    /// Carries the packets from and to `client`, while the result lives.
    pub(super) fn flow(
        &self,
        protocol: Protocol,
        client: SocketAddrV4,
        lanes: [Lane; 2],
    ) -> Flow<'_> {
        let key = (protocol as u8, client);
        self.flows.lock().insert(key, (lanes, Traffic::default()));
        Flow(&self.flows, key)
    }

    pub(super) fn stop(&self) -> Result<()> {
        // It fails only if the thread is gone already.
        let _ = self.lifeline.shutdown(Shutdown::Both);
        let mut thread = self.thread.lock().unwrap_or_else(PoisonError::into_inner);
        let result = thread.take().map_or(Ok(Ok(())), JoinHandle::join);
        let result = result.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        result.context("the packet link broke down")
    }
}

pub(super) struct Flow<'a>(&'a Flows, FlowKey);

impl Flow<'_> {
    pub(super) fn traffic(&self) -> Traffic {
        self.0.lock()[&self.1].1
    }
}

impl Drop for Flow<'_> {
    fn drop(&mut self) {
        self.0.lock().remove(&self.1);
    }
}

struct Packet {
    flow: FlowKey,
    destination: usize,
    bytes: Vec<u8>,
}

struct Pump {
    devices: [Tun; 2],
    flows: Arc<Flows>,
    /// By when each is due, and then in the order in which they came.
    in_flight: BTreeMap<(Instant, u64), Packet>,
    serial: u64,
    capture: Option<Capture>,
}

impl Pump {
    fn run(mut self, lifeline: &UnixStream) -> Result<()> {
        // By default, each timer may fire 50 µs late.
        nix::sys::prctl::set_timerslack(1)?;
        loop {
            let next_due = self.in_flight.first_key_value().map(|((due, _), _)| *due);
            let wait = next_due.map(|due| due.saturating_duration_since(Instant::now()).into());
            let [client, server] = &self.devices;
            let watched = [client.as_fd(), server.as_fd(), lifeline.as_fd()];
            let mut watched = watched.map(|fd| PollFd::new(fd, PollFlags::POLLIN));
            match ppoll(&mut watched, wait, None) {
                Err(Errno::EINTR) => continue,
                result => result?,
            };
            let [from_client, from_server, stop] = watched.map(|fd| fd.any().unwrap_or(true));
            if stop {
                return self.capture.map_or(Ok(()), Capture::finish);
            }
            for (source, is_ready) in [(CLIENT, from_client), (SERVER, from_server)] {
                if is_ready {
                    self.take_in(source)?;
                }
            }
            self.deliver_due()?;
        }
    }

    /// Reads few enough packets that those which are due do not wait long.
    fn take_in(&mut self, source: usize) -> Result<()> {
        let mut buffer = [0; MAX_MTU as usize];
        for _ in 0..32 {
            let bytes = match self.devices[source].recv(&mut buffer) {
                Ok(len) => &buffer[..len],
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                Err(error) => return Err(error.into()),
            };
            let mut flows = self.flows.lock();
            let flow = flow_of(bytes, source).and_then(|key| Some((key, flows.get_mut(&key)?)));
            let Some((flow, (lanes, traffic))) = flow else {
                continue;
            };
            let due = lanes[source].carry(bytes.len(), Instant::now());
            traffic.dropped += usize::from(due.is_none());
            drop(flows);
            if let (CLIENT, Some(capture)) = (source, &mut self.capture) {
                capture.add(bytes)?;
            }
            if let Some(due) = due {
                let packet = Packet {
                    flow,
                    destination: if source == CLIENT { SERVER } else { CLIENT },
                    bytes: bytes.to_vec(),
                };
                self.serial += 1;
                self.in_flight.insert((due, self.serial), packet);
            }
        }
        Ok(())
    }

    fn deliver_due(&mut self) -> Result<()> {
        while let Some(entry) = self.in_flight.first_entry()
            && entry.key().0 <= Instant::now()
        {
            let ((due, _), packet) = entry.remove_entry();
            match self.flows.lock().get_mut(&packet.flow) {
                Some((_, traffic)) => traffic.note_delivery(due),
                None => continue,
            }
            if let (CLIENT, Some(capture)) = (packet.destination, &mut self.capture) {
                capture.add(&packet.bytes)?;
            }
            self.devices[packet.destination].send(&packet.bytes)?;
        }
        Ok(())
    }
}

/// `None` for what the kernel sends of its own accord, such as IPv6 router solicitations.
fn flow_of(packet: &[u8], source: usize) -> Option<FlowKey> {
    let first = packet.first().filter(|&first| first >> 4 == 4)?;
    let ports = packet.get(usize::from(first & 15) * 4..)?;
    let (address_at, port_at) = if source == CLIENT { (12, 0) } else { (16, 2) };
    let address = Ipv4Addr::from(*packet.get(address_at..)?.first_chunk::<4>()?);
    let port = u16::from_be_bytes(*ports.get(port_at..)?.first_chunk()?);
    Some((*packet.get(9)?, SocketAddrV4::new(address, port)))
}
