//! The `packet` link: the kernel's TCP or UDP between two network namespaces.
//!
//! Each namespace has a TUN device, and a thread forwards between the two. That needs no netem,
//! which some kernels lack, and lets every connection have its own delay, rate and losses.

mod forwarder;
mod host;
mod pcap;
mod port;

use std::io::ErrorKind;
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::path::Path;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use socket2::{Socket, Type};

use self::forwarder::{Flow, Forwarder, Protocol};
use self::host::Host;
use self::pcap::Capture;
use super::link::{self, Medium, Route, Traffic};
use crate::lab::over_tcp::PATIENCE;
use crate::lab::quic::IP_AND_UDP_HEADERS;
use crate::lab::sweep::{INITIAL_WINDOW, MTU, Shape};

/// The namespaces have no names, so the kernel removes them when the process ends, however it does.
pub(super) struct Network {
    client: Host,
    server: Host,
    forwarder: Forwarder,
    congestion: String,
    /// The initial window and the MTU are a route's, so each pair of them has addresses of its own.
    routes: Mutex<Vec<(u16, u16)>>,
}

impl Network {
    pub(super) fn new(congestion: &str, capture: Option<&Path>) -> Result<Self> {
        let capture = capture.map(Capture::create).transpose()?;
        host::gain_privileges()?;
        let ((client, client_device), (server, server_device)) = (Host::new()?, Host::new()?);
        let network = Self {
            client,
            server,
            forwarder: Forwarder::start([client_device, server_device], capture)?,
            congestion: congestion.to_owned(),
            routes: Mutex::default(),
        };
        network.addresses(Shape::new(0.0, 1.0))?;
        Ok(network)
    }

    /// The client's and the server's, from the range for benchmarks (RFC 2544).
    fn addresses(&self, shape: Shape) -> Result<[Ipv4Addr; 2]> {
        let wanted = (shape.initial_window.unwrap_or(INITIAL_WINDOW), shape.mtu);
        let mut routes = self.routes.lock().unwrap_or_else(PoisonError::into_inner);
        let known = routes.iter().position(|route| *route == wanted);
        let number = u8::try_from(known.unwrap_or(routes.len()));
        let number = number.context("a run has at most 256 pairs of window and MTU")?;
        let [client, server] = [1, 2].map(|host| Ipv4Addr::new(198, 18, number, host));
        if known.is_none() {
            self.client.join(client, server, wanted, &self.congestion)?;
            self.server.join(server, client, wanted, &self.congestion)?;
            routes.push(wanted);
        }
        Ok([client, server])
    }

    /// A socket at the client, one at the server, and the flow between them.
    fn sockets(&self, kind: Protocol, shape: Shape, seed: u64) -> Result<([Socket; 2], Flow<'_>)> {
        let socket_type = match kind {
            Protocol::Tcp => Type::STREAM,
            Protocol::Udp => Type::DGRAM,
        };
        let [from, to] = self.addresses(shape)?;
        let client = self.client.socket(socket_type, from)?;
        let server = self.server.socket(socket_type, to)?;
        let address = client.local_addr()?.as_socket_ipv4().context("no port")?;
        let flow = self.forwarder.flow(kind, address, shape.lanes(seed));
        Ok(([client, server], flow))
    }

    /// A sender at the client, a receiver at the server, and the flow between them.
    fn datagrams(&self, shape: Shape, seed: u64) -> Result<(UdpSocket, UdpSocket, Flow<'_>)> {
        let ([sender, receiver], flow) = self.sockets(Protocol::Udp, shape, seed)?;
        for (own, peer) in [(&sender, &receiver), (&receiver, &sender)] {
            own.set_recv_buffer_size(8 << 20)?;
            own.connect(&peer.local_addr()?)?;
        }
        Ok((sender.into(), receiver.into(), flow))
    }
}

impl Medium for Network {
    fn route(&self, shape: Shape, seed: u64) -> Result<(TcpListener, Box<dyn Route + '_>)> {
        let ([socket, listener], flow) = self.sockets(Protocol::Tcp, shape, seed)?;
        listener.listen(1)?;
        let listener = TcpListener::from(listener);
        let route = Routed {
            flow,
            socket,
            server: listener.local_addr()?,
        };
        Ok((listener, Box::new(route)))
    }

    fn path(&self, shape: Shape, seed: u64) -> Result<link::Path<'_>> {
        let (client, server, flow) = self.datagrams(shape, seed)?;
        // The flow is dropped first, so that no other connection can have its port by then.
        let held = (flow, client.try_clone()?);
        Ok(link::Path {
            client: Some(client.local_addr()?),
            ports: [Box::new(client), Box::new(server)],
            traffic: Box::new(move || {
                let (flow, _) = &held;
                flow.traffic()
            }),
        })
    }

    fn measure_rate(&self, mbps: f64, len: u16, count: usize) -> Result<f64> {
        let (sender, receiver, _flow) = self.datagrams(Shape::new(0.0, mbps), 0)?;
        let (len, mut buffer) = (usize::from(len), [0; MTU as usize]);
        let arrivals = std::thread::scope(|scope| {
            let receiving = scope.spawn(|| -> Result<Vec<Instant>> {
                receiver.set_read_timeout(Some(Duration::from_secs(2)))?;
                let arrival = |_| receiver.recv(&mut buffer).ok().map(|_| Instant::now());
                Ok((0..count).map_while(arrival).collect())
            });
            let payload = vec![0; len - usize::from(IP_AND_UDP_HEADERS)];
            for _ in 0..count {
                sender.send(&payload)?;
            }
            receiving.join().expect("the receiver does not panic")
        })?;
        let [first, .., last] = arrivals[..] else {
            anyhow::bail!("only {} of {count} packets arrived", arrivals.len());
        };
        Ok(((arrivals.len() - 1) * len * 8) as f64 / (last - first).as_secs_f64() / 1e6)
    }

    fn measure_loss(&self, shape: Shape, seed: u64) -> Result<f64> {
        // Few enough for the receiver's buffer, whose overflow would pass for loss.
        const BURST: usize = 100;
        let (sender, receiver, flow) = self.datagrams(shape, seed)?;
        // Enough that chance is 5% of the loss at three standard deviations.
        let losses = 3600.0 * shape.burst.map_or(1.0, |length| 2.0 * length);
        let wanted = match shape.loss_percent > 0.0 {
            true => (losses * 100.0 / shape.loss_percent).min(400_000.0) as usize,
            false => 10_000,
        };
        receiver.set_nonblocking(true)?;
        let (mut sent, mut received) = (0, 0);
        while sent < wanted {
            (0..BURST).try_for_each(|_| sender.send(&[0]).map(drop))?;
            sent += BURST;
            let deadline = Instant::now() + PATIENCE;
            while flow.traffic().delivered + flow.traffic().dropped < sent {
                ensure!(Instant::now() < deadline, "packets are stuck in the link");
                std::thread::sleep(Duration::from_micros(50));
            }
            received += drain(&receiver)?;
        }
        std::thread::sleep(Duration::from_millis(50));
        received += drain(&receiver)?;
        Ok((sent - received) as f64 * 100.0 / sent as f64)
    }

    fn finish(&self) -> Result<()> {
        self.forwarder.stop()
    }
}

fn drain(receiver: &UdpSocket) -> Result<usize> {
    let mut count = 0;
    loop {
        match receiver.recv(&mut [0]) {
            Ok(_) => count += 1,
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(count),
            Err(error) => return Err(error.into()),
        }
    }
}

/// The flow is dropped before the socket, so that no other connection can have its port by then.
struct Routed<'a> {
    flow: Flow<'a>,
    socket: Socket,
    server: SocketAddr,
}

impl Route for Routed<'_> {
    fn connect(&self, timeout: Duration) -> Result<TcpStream> {
        self.socket.connect_timeout(&self.server.into(), timeout)?;
        Ok(self.socket.try_clone()?.into())
    }

    fn traffic(&self) -> Traffic {
        self.flow.traffic()
    }
}
