//! A gate on a paused clock, with numbers for connections.

use std::cell::RefCell;
use std::future::{pending, poll_fn};
use std::task::Poll;

use tokio::time::timeout;

use super::*;

const MOMENT: Duration = Duration::from_millis(10);
const HOUR: Duration = Duration::from_secs(3600);

struct Rig {
    gate: Gate<usize>,
    listen_queue: RefCell<VecDeque<(usize, Option<SocketAddr>)>>,
    arrivals: usize,
    /// The strangers' tasks, which say nothing until they are evicted.
    evicted: Arc<Mutex<Vec<usize>>>,
}

fn peer(host: &str) -> Option<SocketAddr> {
    Some((host.parse::<IpAddr>().unwrap(), 1).into())
}

impl Rig {
    fn new(limits: Limits) -> Self {
        Self {
            gate: Gate::new("the rig", limits),
            listen_queue: RefCell::default(),
            arrivals: 0,
            evicted: Arc::default(),
        }
    }

    fn arrive(&mut self, host: &str, count: usize) {
        let numbers = self.arrivals..self.arrivals + count;
        (self.listen_queue.get_mut()).extend(numbers.map(|number| (number, peer(host))));
        self.arrivals += count;
    }

    async fn admit(&mut self, within: Duration) -> Option<(usize, Pass)> {
        let next = || self.listen_queue.borrow_mut().pop_front();
        let accept = || poll_fn(|_| next().map_or(Poll::Pending, Poll::Ready));
        let (number, _, pass) = timeout(within, self.gate.admit(accept)).await.ok()?;
        Some((number, pass))
    }

    async fn admit_staller(&mut self, within: Duration) -> Option<usize> {
        let ((number, pass), evicted) = (self.admit(within).await?, self.evicted.clone());
        tokio::spawn(async move {
            let stalled = pending::<io::Result<()>>();
            pass.unless_evicted(stalled).await.unwrap_err();
            evicted.lock().unwrap().push(number);
        });
        Some(number)
    }

    async fn stall(&mut self, host: &str, count: usize) {
        self.arrive(host, count);
        for _ in 0..count {
            self.admit_staller(MOMENT).await.unwrap();
        }
    }

    fn evicted(&self) -> Vec<usize> {
        self.evicted.lock().unwrap().clone()
    }
}

#[tokio::test(start_paused = true)]
async fn another_source_goes_first_at_the_cost_of_the_one_with_the_most() {
    let limits = Limits::new(4, 8);
    let mut rig = Rig::new(limits);
    rig.stall("192.0.2.1", 1).await;
    for host in ["2001:db8::1", "2001:db8::2", "2001:db8::3"] {
        rig.stall(host, 1).await;
    }
    rig.arrive("2001:db8::4", 5);
    rig.arrive("2001:db8:0:1::1", 1);
    assert_eq!(
        rig.admit_staller(limits.safe_from_others - MOMENT).await,
        None
    );
    assert_eq!(rig.admit_staller(2 * MOMENT).await, Some(9));
    assert_eq!(rig.admit_staller(limits.safe_from_others).await, None);
    assert_eq!(rig.evicted(), [1]);
}

#[tokio::test(start_paused = true)]
async fn a_burst_from_one_source_waits_its_turn_and_loses_nobody() {
    let limits = Limits::new(1, 2);
    let mut rig = Rig::new(limits);
    rig.arrive("192.0.2.1", 20);
    for expected in 0..20 {
        let (number, mut pass) = rig.admit(MOMENT).await.unwrap();
        assert_eq!(number, expected);
        assert!(rig.admit(limits.safe_from_all - MOMENT).await.is_none());
        pass.trust();
        assert!(rig.admit(HOUR).await.is_none());
        assert!(rig.gate.evicted_at.is_none());
    }
}

#[tokio::test(start_paused = true)]
async fn a_stalled_stranger_goes_only_when_someone_waits() {
    let mut rig = Rig::new(Limits::new(2, 2));
    rig.stall("192.0.2.1", 2).await;
    assert_eq!(rig.admit_staller(HOUR).await, None);
    assert!(rig.evicted().is_empty());
    rig.stall("192.0.2.1", 1).await;
    assert_eq!(rig.evicted(), [0]);
}

#[tokio::test(start_paused = true)]
async fn a_listen_queue_full_of_stallers_is_got_through() {
    let limits = Limits::new(4, 2);
    let mut rig = Rig::new(limits);
    rig.stall("192.0.2.1", 4).await;
    rig.arrive("192.0.2.1", 2000);
    rig.arrive("192.0.2.2", 1);
    rig.arrive("192.0.2.1", 2000);
    let started = Instant::now();
    while rig.admit_staller(HOUR).await.unwrap() != 2004 {}
    assert!(started.elapsed() < limits.safe_from_all + MOMENT);
    assert!(rig.gate.waiting.len() <= limits.waiting + 1);
}

#[tokio::test(start_paused = true)]
async fn the_limit_for_a_source_counts_the_peer_that_a_proxy_names() {
    let mut rig = Rig::new(Limits {
        places_per_source: Some(1),
        ..Limits::new(8, 2)
    });
    rig.arrive("192.0.2.9", 4);
    let mut passes = Vec::new();
    for (client, is_let_in) in [
        ("192.0.2.1", true),
        ("::ffff:192.0.2.1", false),
        ("192.0.2.2", true),
    ] {
        let (_, mut pass) = rig.admit(MOMENT).await.unwrap();
        assert_eq!(pass.claim_for(peer(client)).is_ok(), is_let_in, "{client}");
        passes.push(pass);
    }
    passes.remove(0);
    let (_, mut pass) = rig.admit(MOMENT).await.unwrap();
    pass.claim_for(peer("192.0.2.1")).unwrap();
    drop((passes, pass));
    assert!(rig.gate.shared.table().sources.is_empty());
}
