//! Happy Eyeballs (RFC 8305): connecting to whichever of a name's addresses answers.
//!
//! hyper-util waits for each address of a family in turn, and the `happy-eyeballs` crate overrides
//! the resolver's order. Neither lets its caller make the single attempt.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

/// Section 5's Connection Attempt Delay.
const HEAD_START: Duration = Duration::from_millis(250);

/// Starts the next attempt when one fails or the last has had its head start, and gives up none
/// until one succeeds. If all fail, the error is the first to arrive.
pub async fn race<T, F: Future<Output = io::Result<T>>>(
    addresses: Vec<SocketAddr>,
    attempt: impl Fn(SocketAddr) -> F,
) -> io::Result<T> {
    let mut untried = alternate_families(addresses).into_iter();
    let (mut attempts, mut first_error) = (FuturesUnordered::new(), None);
    loop {
        attempts.extend(untried.next().map(&attempt));
        tokio::select! {
            biased;
            ended = attempts.next() => match ended {
                Some(Ok(socket)) => return Ok(socket),
                Some(Err(error)) => first_error = first_error.or(Some(error)),
                None => return Err(first_error.unwrap_or(io::ErrorKind::AddrNotAvailable.into())),
            },
            () = tokio::time::sleep(HEAD_START), if untried.len() > 0 => {}
        }
    }
}

/// Section 4. The resolver's order holds otherwise.
fn alternate_families(addresses: Vec<SocketAddr>) -> Vec<SocketAddr> {
    let mut seen = [0, 0];
    let mut ranked = Vec::from_iter(addresses.into_iter().map(|address| {
        let rank = &mut seen[usize::from(address.is_ipv6())];
        *rank += 1;
        (*rank, address)
    }));
    ranked.sort_by_key(|&(rank, _)| rank);
    ranked.into_iter().map(|(_, address)| address).collect()
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use tokio::time::{Instant, sleep};

    use super::*;

    /// An address's port is the milliseconds until it answers, and it refuses if that is odd.
    async fn run(addresses: &[&str]) -> (Result<u16, String>, Vec<(u16, u128)>) {
        let (start, begun) = (Instant::now(), RefCell::new(Vec::new()));
        let addresses = addresses.iter().map(|text| text.parse().unwrap());
        let result = race(addresses.collect(), |address| {
            let port = address.port();
            begun.borrow_mut().push((port, start.elapsed().as_millis()));
            async move {
                sleep(Duration::from_millis(port.into())).await;
                let refusal = io::Error::other(port.to_string());
                port.is_multiple_of(2).then_some(port).ok_or(refusal)
            }
        });
        let result = result.await.map_err(|error| error.to_string());
        (result, begun.take())
    }

    #[tokio::test(start_paused = true)]
    async fn attempts_are_staggered_and_alternate_between_families() {
        let names = ["[::1]:9000", "[::1]:9002", "[::1]:10", "127.0.0.1:9004"];
        let begun = vec![(9000, 0), (9004, 250), (9002, 500), (10, 750)];
        assert_eq!(run(&names).await, (Ok(10), begun));
    }

    #[tokio::test(start_paused = true)]
    async fn a_refusal_starts_the_next_at_once_and_a_slow_address_can_still_win() {
        let names = ["127.0.0.1:1000", "127.0.0.1:11", "127.0.0.1:9000"];
        let begun = vec![(1000, 0), (11, 250), (9000, 261)];
        assert_eq!(run(&names).await, (Ok(1000), begun));
    }

    #[tokio::test(start_paused = true)]
    async fn it_fails_only_when_every_address_has() {
        assert_eq!(run(&["127.0.0.1:3", "[::1]:1"]).await.0, Err("3".into()));
        assert!(run(&[]).await.0.is_err());
    }
}
