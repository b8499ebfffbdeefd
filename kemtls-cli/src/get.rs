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
use kemtls_tunnel::shared::console;
use kemtls_tunnel::shared::failure::Failure;
use kemtls_tunnel::shared::net::HostPort;
use kemtls_tunnel::shared::settings::parse_seconds;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use tokio::net::TcpStream;
use tokio::task::JoinHandle;

use crate::dial::{DialFlags, Tcp};
use crate::output::Output;
use crate::www;

/// How long we wait, with the whole response in hand, for the connection to close in good order.
const CLOSING_TIME: Duration = Duration::from_secs(1);
/// Far more than a server takes, and well under what hyper can hold.
const MAX_HEADERS: usize = 10_000;
const NOT_IN_URLS: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'`');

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
        let text = text.trim();
        let (scheme, rest) = (text.split_once("://"))
            .filter(|(scheme, _)| !scheme.contains(['/', '?', '#']))
            .unwrap_or(("https", text));
        if !scheme.eq_ignore_ascii_case("https") {
            return Err("the URL must begin with https://".into());
        }
        let (authority, path) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
        if authority.contains('@') {
            return Err("give credentials with --header, not in the URL".into());
        }
        // A URL spells the % before a zone as %25 (RFC 6874).
        let authority = authority.trim_end_matches(':').replacen("%25", "%", 1);
        let has_port = authority.contains(':') && !authority.ends_with(']');
        let default_port = if has_port { "" } else { ":443" };
        let server: HostPort = format!("{authority}{default_port}").parse()?;
        // A zone means nothing to the server.
        let authority = match &server.zone {
            Some(zone) => authority.replace(&format!("%{zone}"), ""),
            None => authority,
        };
        let uri = format!(
            "https://{authority}{}",
            utf8_percent_encode(path, NOT_IN_URLS)
        );
        let uri = uri.parse::<Uri>().map_err(|error| error.to_string())?;
        Ok(Self { uri, server })
    }
}

fn parse_header(text: &str) -> Result<(HeaderName, HeaderValue), &'static str> {
    let (name, value) = text.split_once(':').ok_or("write it as \"NAME: VALUE\"")?;
    let name = name
        .trim()
        .parse()
        .map_err(|_| "a name has only letters, digits and such signs as -");
    let value = HeaderValue::from_bytes(value.trim().as_bytes());
    Ok((
        name?,
        value.map_err(|_| "a value has no control characters")?,
    ))
}

pub(crate) async fn run(mut args: Args) -> Result<(), Failure> {
    if args.header.len() > MAX_HEADERS {
        return Err(Failure::usage(format_args!(
            "give --header at most {MAX_HEADERS} times"
        )));
    }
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
        let tcp = Tcp { early_data: &[] };
        let (mut stream, call) = self.dial.start(&self.url.server, None, &tcp).await?;
        let result = stream.confirmed().await;
        call.handshake_ended(&stream.connection().into(), result)?;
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
            // The authority stands in for Host, and must not differ from it (RFC 9113 section 8.3.1).
            let mut target = uri.clone().into_parts();
            let host = headers
                .remove(HOST)
                .and_then(|host| host.as_bytes().try_into().ok());
            target.authority = host.or(target.authority);
            *request.uri_mut() = Uri::from_parts(target).unwrap_or_else(|_| uri.clone());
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
            ("db.example/?u=https://x", "db.example:443", "/"),
            (" db.example/a\r\n", "db.example:443", "/a"),
            ("db.example:?u=https://x", "db.example:443", "/"),
            ("[fe80::1%25eth0]/a%25", "[fe80::1%eth0]:443", "/a%25"),
            ("[fe80::1%eth0]:1", "[fe80::1%eth0]:1", "/"),
            ("HTTPS://[::1]:8443/?q", "[::1]:8443", "/"),
        ] {
            let url: Url = text.parse().unwrap();
            assert_eq!((&*url.server.to_string(), url.uri.path()), (server, path));
            assert!(!url.uri.to_string().contains("eth0"));
        }
        for text in [
            "",
            "https:///path",
            "::1",
            "http://db.example/",
            "https://db.example:65536/",
            "https://u:p@db.example/",
        ] {
            assert!(text.parse::<Url>().is_err(), "{text}");
        }
    }
}
