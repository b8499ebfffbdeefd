//! The `stream` link: a relay on loopback that delays and paces bytes.
//!
//! It needs no privileges. TCP never sees the delay, so there is no slow start and no loss.
//! QUIC's datagrams need no socket here, and QUIC does see it.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::lane::Lane;
use super::link::{self, Medium, Path, Route, Traffic};
use crate::lab::over_tcp::PATIENCE;
use crate::lab::quic::IP_AND_UDP_HEADERS;
use crate::lab::quic::over_udp::Port;
use crate::lab::sweep::{HEADERS, Shape};

/// The most segments on their way in one direction.
const IN_FLIGHT: usize = 1 << 14;

pub(super) struct Relay;

impl Medium for Relay {
    fn route(&self, shape: Shape, seed: u64) -> Result<(TcpListener, Box<dyn Route + '_>)> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let route = Relayed {
            server: listener.local_addr()?,
            shape,
            seed,
            traffic: Arc::default(),
        };
        Ok((listener, Box::new(route)))
    }

    fn path(&self, shape: Shape, seed: u64) -> Result<Path<'_>> {
        let traffic = Arc::<Mutex<Traffic>>::default();
        let port = |lane, line, arrivals| -> Box<dyn Port> {
            Box::new(Delayed {
                lane,
                line,
                arrivals,
                next: None,
                traffic: traffic.clone(),
            })
        };
        let [out, back] = shape.lanes(seed);
        let ((to_server, at_server), (to_client, at_client)) = (mpsc::channel(), mpsc::channel());
        Ok(Path {
            ports: [
                port(out, to_server, at_client),
                port(back, to_client, at_server),
            ],
            client: None,
            traffic: Box::new(move || *traffic.lock().unwrap_or_else(PoisonError::into_inner)),
        })
    }

    fn measure_rate(&self, mbps: f64, len: u16, count: usize) -> Result<f64> {
        let segment = usize::from(len) - HEADERS;
        let burst = vec![0; count * segment];
        let send = |mut socket: &TcpStream, _| Ok(socket.write_all(&burst)?);
        let receive = |mut socket: &TcpStream, _| {
            socket.set_read_timeout(Some(PATIENCE))?;
            let mut buffer = vec![1; burst.len()];
            let first = socket.read(&mut buffer)?;
            let start = Instant::now();
            socket.read_exact(&mut buffer[first..])?;
            let packets = (burst.len() - first) as f64 / segment as f64;
            Ok(packets * f64::from(len) * 8.0 / start.elapsed().as_secs_f64() / 1e6)
        };
        let shape = Shape {
            mtu: len,
            ..Shape::new(0.0, mbps)
        };
        link::connection(self, (shape, 0), PATIENCE, send, receive)?.outcome
    }

    fn measure_loss(&self, shape: Shape, _: u64) -> Result<f64> {
        ensure!(
            shape.loss_percent == 0.0,
            "the stream link cannot lose packets"
        );
        Ok(0.0)
    }

    fn finish(&self) -> Result<()> {
        Ok(())
    }
}

/// Each datagram goes to the peer at once, with the time from which that may read it.
struct Delayed {
    lane: Lane,
    line: mpsc::Sender<(Instant, Vec<u8>)>,
    arrivals: mpsc::Receiver<(Instant, Vec<u8>)>,
    next: Option<(Instant, Vec<u8>)>,
    traffic: Arc<Mutex<Traffic>>,
}

impl Port for Delayed {
    fn send(&mut self, datagram: &[u8]) -> io::Result<()> {
        let len = datagram.len() + usize::from(IP_AND_UDP_HEADERS);
        if let Some(due) = self.lane.carry(len, Instant::now()) {
            // The peer may have ended.
            let _ = self.line.send((due, datagram.to_vec()));
        }
        Ok(())
    }

    fn receive(&mut self, buffer: &mut [u8], until: Instant) -> io::Result<Option<usize>> {
        let left = |time: Instant| time.saturating_duration_since(Instant::now());
        if self.next.is_none() {
            self.next = self.arrivals.recv_timeout(left(until)).ok();
        }
        let Some((due, datagram)) = self.next.take_if(|(due, _)| *due <= until) else {
            sleep(left(until));
            return Ok(None);
        };
        // An end that was busy has made itself late.
        let due = due.max(Instant::now());
        sleep(left(due));
        let mut traffic = self.traffic.lock().unwrap_or_else(PoisonError::into_inner);
        traffic.note_delivery(due);
        buffer[..datagram.len()].copy_from_slice(&datagram);
        Ok(Some(datagram.len()))
    }
}

struct Relayed {
    server: SocketAddr,
    shape: Shape,
    seed: u64,
    traffic: Arc<Mutex<Traffic>>,
}

impl Route for Relayed {
    fn connect(&self, _: Duration) -> Result<TcpStream> {
        let connected = Instant::now() + self.shape.rtt();
        let entrance = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let client = TcpStream::connect(entrance.local_addr()?)?;
        let near = Arc::new(entrance.accept()?.0);
        let [out, back] = self.shape.lanes(self.seed);
        let far = Arc::new(TcpStream::connect(self.server)?);
        self.relay(near.clone(), out, far.clone())?;
        self.relay(far, back, near)?;
        // The round trip of TCP's handshake.
        sleep(connected.saturating_duration_since(Instant::now()));
        Ok(client)
    }

    fn traffic(&self) -> Traffic {
        *self.traffic.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Relayed {
    /// Carries one direction until its sender closes.
    fn relay(&self, from: Arc<TcpStream>, mut lane: Lane, to: Arc<TcpStream>) -> Result<()> {
        to.set_nodelay(true)?;
        let (line, arrivals) = mpsc::sync_channel(IN_FLIGHT);
        let payload = usize::from(self.shape.mtu) - HEADERS;
        thread::Builder::new().spawn(move || {
            let mut buffer = vec![0; (64 << 10) / payload * payload];
            while let Ok(len @ 1..) = (&*from).read(&mut buffer) {
                let now = Instant::now();
                for segment in buffer[..len].chunks(payload) {
                    let due = lane.carry(segment.len() + HEADERS, now);
                    let due = due.expect("the stream link has no loss");
                    if line.send((due, segment.to_vec())).is_err() {
                        return;
                    }
                }
            }
        })?;
        let traffic = self.traffic.clone();
        thread::Builder::new().spawn(move || {
            let _ = deliver(&arrivals, &to, &traffic);
            let _ = to.shutdown(Shutdown::Write);
        })?;
        Ok(())
    }
}

fn deliver(
    arrivals: &mpsc::Receiver<(Instant, Vec<u8>)>,
    mut to: &TcpStream,
    traffic: &Mutex<Traffic>,
) -> io::Result<()> {
    let mut waiting = None;
    while let Some((due, mut bytes)) = waiting.take().or_else(|| arrivals.recv().ok()) {
        sleep(due.saturating_duration_since(Instant::now()));
        let mut traffic = traffic.lock().unwrap_or_else(PoisonError::into_inner);
        traffic.note_delivery(due);
        // At high rates, a write for each segment could not keep up.
        for (due, more) in arrivals.try_iter() {
            if due > Instant::now() {
                waiting = Some((due, more));
                break;
            }
            traffic.note_delivery(due);
            bytes.extend(more);
        }
        drop(traffic);
        to.write_all(&bytes)?;
    }
    Ok(())
}
