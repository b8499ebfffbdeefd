//! `kemtls get`.

use std::str::FromStr;
use std::time::Duration;

use http_body_util::{BodyExt, Empty};
use hyper::body::{Bytes, Incoming};
use hyper::client::conn::{http1, http2};
use hyper::header::{HOST, HeaderName, HeaderValue, LOCATION, USER_AGENT};
use hyper::{HeaderMap, Request, Response, Uri};
use hyper_util::rt::{TokioExecutor, TokioIo};
use kemtls_tokio::Stream;
use tokio::net::TcpStream;
use tokio::task::JoinHandle;

use crate::dial::DialFlags;
use crate::failure::Failure;
use crate::net::{HostPort, parse_server_name};
use crate::output::Output;
use crate::settings::parse_seconds;
use crate::{console, www};

/// How long we wait, with the whole response in hand, for the connection to close in good order.
const CLOSING_TIME: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// What to fetch, such as https://localhost:4433/index.html
    url: Url,
    /// Add "NAME: VALUE" to the request; repeatable
    #[arg(long, short = 'H', value_name = "HEADER", value_parser = parse_header)]
    header: Vec<(HeaderName, HeaderValue)>,
    /// Give up when the server is silent for this long; 0 never does
    #[arg(long, value_name = "SECONDS", default_value = "60", value_parser = parse_seconds)]
    idle_timeout: Duration,
    #[command(flatten)]
    dial: DialFlags,
}

#[derive(Clone)]
struct Url {
    uri: Uri,
    server: HostPort,
}

impl FromStr for Url {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = match text.contains("://") {
            true => text.to_owned(),
            false => format!("https://{text}"),
        };
        let encoded = percent_encoding::utf8_percent_encode(&text, percent_encoding::CONTROLS);
        let uri = encoded.to_string().replace(' ', "%20").parse::<Uri>();
        let uri = uri.map_err(|error| error.to_string())?;
        let authority = uri
            .authority()
            .filter(|_| uri.scheme_str() == Some("https"));
        let authority = authority.ok_or("the URL must begin with https://")?;
        let port = match authority.as_str().strip_prefix(authority.host()) {
            _ if authority.as_str().contains('@') => {
                return Err("give credentials with --header, not in the URL".into());
            }
            Some("" | ":") => 443,
            _ => authority
                .port_u16()
                .ok_or("a port is a number up to 65535")?,
        };
        let host = parse_server_name(authority.host())?;
        let server = HostPort { host, port };
        Ok(Self { uri, server })
    }
}

fn parse_header(text: &str) -> Result<(HeaderName, HeaderValue), &'static str> {
    let header = text
        .split_once(':')
        .and_then(|(name, value)| Some((name.trim().parse().ok()?, value.trim().parse().ok()?)));
    header.ok_or("write it as \"NAME: VALUE\"")
}

pub(crate) async fn run(mut args: Args) -> Result<(), Failure> {
    args.dial.common.default_alpn(www::ALPN);
    let stream = args.connect().await?;
    let server = &args.url.server;
    let failed = |error: hyper::Error| {
        let advice = match error.is_parse() {
            true => "; check that it serves HTTP, as `kemtls server` does with --www",
            false => "",
        };
        Failure::about(server, www::explain(&error) + advice)
    };
    let (response, connection) = args.in_time(args.request(stream)).await?.map_err(failed)?;

    let (head, mut body) = response.into_parts();
    if !head.status.is_success() {
        let location = head.headers.get(LOCATION);
        let advice = location.map(|location| format!("; it points to {location:?}"));
        let cause = format_args!("{}{}", head.status, advice.unwrap_or_default());
        return Err(Failure::about(&args.url.uri, cause));
    }
    if !args.dial.quiet {
        console::say(format_args!("{server}: {:?} {}", head.version, head.status));
    }
    let mut output = Output::new();
    while let Some(frame) = args.in_time(body.frame()).await? {
        if let Some(data) = frame.map_err(failed)?.data_ref() {
            output.write(data).await?;
        }
    }
    drop(body);
    let _ = tokio::time::timeout(CLOSING_TIME, connection).await;
    Ok(())
}

impl Args {
    async fn in_time<T>(&self, step: impl Future<Output = T>) -> Result<T, Failure> {
        let limit = match self.idle_timeout {
            Duration::ZERO => Duration::MAX,
            limit => limit,
        };
        tokio::time::timeout(limit, step).await.map_err(|_| {
            let cause = format_args!("no answer for {limit:?} (--idle-timeout)");
            Failure::about(&self.url.server, cause)
        })
    }

    /// Waits for the server's `Finished`, since the request may hold a secret.
    async fn connect(&self) -> Result<Stream<TcpStream>, Failure> {
        let builder = self.dial.builder()?;
        let (mut stream, call) = self.dial.start(&self.url.server, builder, &[]).await?;
        let result = stream.confirmed().await;
        call.handshake_ended(stream.connection(), result)?;
        Ok(stream)
    }

    /// Also returns the task that drives the connection, which ends after the response.
    async fn request(
        &self,
        stream: Stream<TcpStream>,
    ) -> hyper::Result<(Response<Incoming>, JoinHandle<hyper::Result<()>>)> {
        let is_http2 = stream.connection().summary().alpn() == Some(b"h2");
        let io = TokioIo::new(stream);
        let uri = &self.url.uri;
        let mut request = Request::new(Empty::<Bytes>::new());
        let headers = request.headers_mut();
        *headers = HeaderMap::from_iter(self.header.iter().cloned());
        let agent = concat!("kemtls/", env!("CARGO_PKG_VERSION"));
        headers
            .entry(USER_AGENT)
            .or_insert(HeaderValue::from_static(agent));
        if is_http2 {
            *request.uri_mut() = uri.clone();
            let (mut sender, connection) = http2::handshake(TokioExecutor::new(), io).await?;
            let connection = tokio::spawn(connection);
            return Ok((sender.send_request(request).await?, connection));
        }
        if let Some(Ok(host)) = uri.authority().map(|host| host.as_str().parse()) {
            headers.entry(HOST).or_insert(host);
        }
        let query = uri.query().map(|query| format!("?{query}"));
        let target = format!("{}{}", uri.path(), query.unwrap_or_default());
        *request.uri_mut() = target.parse().unwrap_or_else(|_| uri.clone());
        let (mut sender, connection) = http1::handshake(io).await?;
        let connection = tokio::spawn(connection);
        Ok((sender.send_request(request).await?, connection))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urls_are_read_as_people_write_them() {
        for (text, server, path) in [
            ("https://db.example", "db.example:443", "/"),
            (
                "localhost:4433/a b/é#top",
                "localhost:4433",
                "/a%20b/%C3%A9",
            ),
            ("HTTPS://[::1]:8443/?q", "[::1]:8443", "/"),
        ] {
            let url: Url = text.parse().unwrap();
            assert_eq!((&*url.server.to_string(), url.uri.path()), (server, path));
        }
        for text in [
            "http://db.example/",
            "https://db.example:65536/",
            "https://u:p@db.example/",
        ] {
            assert!(text.parse::<Url>().is_err(), "{text}");
        }
    }
}
