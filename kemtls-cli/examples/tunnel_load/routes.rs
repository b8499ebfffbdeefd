//! A server with many routes beside one with a single route. All run mutual PDK, the cheapest
//! handshake that has an allow-list, so that routing is as large a share as it can be.

use std::time::{Duration, Instant};

use crate::rig::{Pair, Rig};
use crate::traffic::{CLIENTS, repeat, visit};
use crate::{Result, median, require};

const ROUND: Duration = Duration::from_millis(500);
const LEAST_RATIO: f64 = 0.95;

pub(crate) async fn compare(rig: &Rig, routes: usize, rounds: u8) -> Result {
    for number in 0..routes {
        rig.issue_server(&format!("s{number}"), &format!("s{number}.svc.example"))?;
    }
    rig.issue_server("wildcard", "*.svc.example")?;
    // The second differs from the first in nothing, and so shows the noise.
    let rows = [(1, false), (1, false), (routes, false), (routes, true)];
    let mut pairs = Vec::new();
    for (routes, has_own_certificates) in rows {
        pairs.push(start(rig, routes, has_own_certificates).await?);
    }
    let mut rates = rows.map(|_| Vec::new());
    for round in 0..usize::from(rounds) {
        // Each takes each place in the order in turn.
        for row in (round..round + rows.len()).map(|row| row % rows.len()) {
            let (address, started) = (pairs[row].client.address, Instant::now());
            let visits = repeat(
                move |_| started.elapsed() < ROUND,
                move |n| visit(address, n),
            );
            rates[row].push(visits.await?.len() as f64 / started.elapsed().as_secs_f64());
        }
    }
    for pair in &pairs {
        pair.settle().await?;
        let in_pdk = pair
            .server
            .metric(r#"handshakes_total{mode="kemtls-pdk""#)
            .await?;
        let all = pair.server.metric("connections_total").await?;
        require(in_pdk == all, "every handshake is in the mode kemtls-pdk")?;
    }

    println!("medians of {rounds} interleaved rounds; {CLIENTS} clients");
    println!("routes  certificates  connections/s  ratio to the first");
    let ratio = |row: usize| {
        median(
            rates[row]
                .iter()
                .zip(&rates[0])
                .map(|(a, b)| a / b)
                .collect(),
        )
    };
    for (row, (routes, has_own_certificates)) in rows.into_iter().enumerate() {
        let certificates = if has_own_certificates { routes } else { 1 };
        let (rate, ratio) = (median(rates[row].clone()), ratio(row));
        println!("{routes:>6}  {certificates:>12}  {rate:>13.0}  {ratio:>18.3}");
    }
    require(
        ratio(2) >= LEAST_RATIO,
        "the routes cost at most 5% of the rate",
    )
}

/// The client asks for the last route.
async fn start(rig: &Rig, routes: usize, has_own_certificates: bool) -> Result<Pair> {
    let stems = match has_own_certificates {
        true => (0..routes).map(|number| format!("s{number}")).collect(),
        false => vec!["wildcard".to_owned()],
    };
    let files = |ending| Vec::from_iter(stems.iter().map(|stem| format!("{stem}.{ending}")));
    let mut settings = format!(
        "status = 0\nlog-level = 'warn'\n[[server]]\nlisten = 0\ncert = {:?}\nkey = {:?}\nclient-ca = 'root.pem'\n",
        files("pem"),
        files("key")
    );
    for number in 0..routes {
        settings += &format!(
            "[[server.route]]\nname = 's{number}.svc.example'\ntarget = '{}'\nallow-dns = 'localhost'\n",
            rig.echo
        );
    }
    rig.write("routes.toml", &settings)?;
    let server = rig.start("run --config routes.toml").await?;
    let (name, key) = (routes - 1, &stems[stems.len() - 1]);
    let flags = format!(
        "--cert client.pem --key client.key --servername s{name}.svc.example --server-key {key}.pem"
    );
    rig.add_client(server, &flags).await
}
