//! HTTP requests and their answers. Neither a header nor a path reaches the log, since a careless
//! client may put its token anywhere.

use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use headers::authorization::{Basic, Bearer};
use headers::{Authorization, HeaderMapExt};
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::{Body, Bytes, Incoming};
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::{Method, Request, StatusCode};
use kem_certs::pki_types::CertificateDer;
use kem_certs::{ErrorKind, Escaped, Name, VerifyErrorKind, format_time};
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::Service;
use super::admission::{MAX_BODY_LEN, STEP_TIME};
use super::desk::{self, BadToken, Caller, TooOften};
use crate::commands::gate::Refused;
use crate::console::{joined, note};
use crate::est::{self, Submission};
use crate::store::TokenId;

type Response = hyper::Response<Full<Bytes>>;

const TEXT: &str = "text/plain; charset=utf-8";
const PEM: &str = "application/x-pem-file";

/// How long a download waits for the office to look for a revocation, before it gets what there is.
const REFRESH_TIME: Duration = Duration::from_secs(2);

pub(super) struct Peer {
    pub(super) address: SocketAddr,
    /// Its leaf, if the handshake has proved one.
    pub(super) leaf: Option<CertificateDer<'static>>,
    /// Set once it has shown a good token or certificate.
    pub(super) is_known: Arc<AtomicBool>,
}

/// A fault of the HTTP request itself.
#[derive(Debug)]
struct Rejected(StatusCode, String);

impl fmt::Display for Rejected {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.1)
    }
}

impl std::error::Error for Rejected {}

pub(super) async fn answer(service: &Service, peer: &Peer, request: Request<Incoming>) -> Response {
    if !service.admits(peer.address) {
        let mut response = refusal(
            StatusCode::TOO_MANY_REQUESTS,
            "too many requests; try later",
        );
        (response.headers_mut()).insert(header::RETRY_AFTER, HeaderValue::from(1));
        return response;
    }
    route(service, peer, request).await.unwrap_or_else(|error| {
        let address = peer.address;
        let Some(status) = status_of(&error) else {
            note!("error: cannot serve {address}: {error:#}");
            let text = "the CA cannot do this now; its log says why";
            return refusal(StatusCode::SERVICE_UNAVAILABLE, text);
        };
        note!("refused {address}: {error:#}");
        refusal(status, &format!("{error:#}"))
    })
}

async fn route(service: &Service, peer: &Peer, request: Request<Incoming>) -> Result<Response> {
    let (head, body) = request.into_parts();
    let path = head.uri.path();
    let method = match path {
        est::CACERTS | est::CSRATTRS | est::CRL | est::NAMES => Method::GET,
        est::ENROLL | est::REENROLL | est::CHALLENGE => Method::POST,
        _ => return Ok(refusal(StatusCode::NOT_FOUND, "there is no such path")),
    };
    if head.method != method && (head.method != Method::HEAD || method != Method::GET) {
        let mut response = refusal(StatusCode::METHOD_NOT_ALLOWED, &format!("use {method}"));
        (response.headers_mut()).insert(header::ALLOW, method.as_str().parse()?);
        return Ok(response);
    }
    let mut accepted = head.headers.get_all(header::ACCEPT).into_iter();
    let wants_pem = accepted.any(|list| {
        list.to_str()
            .is_ok_and(|list| list.contains(est::PEM_CHAIN))
    });

    match path {
        est::CSRATTRS => {
            let mut response = Response::default();
            *response.status_mut() = StatusCode::NO_CONTENT;
            Ok(response)
        }
        est::CACERTS | est::CRL => {
            let _ = timeout(REFRESH_TIME, service.refresh()).await;
            let published = service.published();
            Ok(match path {
                est::CRL => reply(PEM, published.crls.clone()),
                _ if wants_pem => reply(est::PEM_CHAIN, published.cas_pem.clone()),
                _ => pkcs7(published.cas_pkcs7.clone()),
            })
        }
        _ => {
            let caller = caller(path, &head.headers, peer)?;
            // Before the body, so that no stranger's is held or parsed.
            let names = names_of(service, &caller).await?;
            peer.is_known.store(true, Ordering::Relaxed);
            match path {
                est::NAMES => Ok(reply(TEXT, est::names_text(&names))),
                est::CHALLENGE => challenge(service, caller, read(body).await?).await,
                _ => issue(service, peer, caller, read(body).await?, wants_pem).await,
            }
        }
    }
}

fn caller(path: &str, headers: &HeaderMap, peer: &Peer) -> Result<Caller> {
    let bearer = headers.typed_get::<Authorization<Bearer>>();
    // RFC 7030 section 3.2.3. The user's name means nothing.
    let basic = headers.typed_get::<Authorization<Basic>>();
    let token = bearer.as_ref().map(|header| header.token());
    let token = token.or(basic.as_ref().map(|header| header.password()));
    match (token, &peer.leaf) {
        (Some(token), _) if path != est::REENROLL => Ok(Caller::Token(TokenId::of(token))),
        (_, Some(leaf)) if path != est::ENROLL => Ok(Caller::Holder(leaf.clone())),
        _ if path == est::REENROLL => bail!(Refused(
            "a renewal needs the current certificate as the client's certificate".into()
        )),
        _ => bail!(Rejected(
            StatusCode::UNAUTHORIZED,
            "this needs a token from `ca-tool token`, as a Bearer token or the Basic password"
                .into()
        )),
    }
}

async fn names_of(service: &Service, caller: &Caller) -> Result<Vec<Name>> {
    let (dirs, caller) = (service.dirs.clone(), caller.clone());
    spawn_blocking(move || desk::names(&dirs, &caller)).await?
}

async fn challenge(service: &Service, caller: Caller, body: Bytes) -> Result<Response> {
    let challenge =
        service.in_office(move |office| desk::challenge(office, &caller, &parse(&body)?.request));
    Ok(reply(PEM, challenge.await?.to_pem()))
}

async fn issue(
    service: &Service,
    peer: &Peer,
    caller: Caller,
    body: Bytes,
    wants_pem: bool,
) -> Result<Response> {
    let address = peer.address;
    // The line is written there too, since the client may have left by then.
    let issued = service.in_office(move |office| {
        let (leaf, proof) = desk::issue(office, &caller, &parse(&body)?)?;
        let verb = match caller {
            Caller::Token(_) => "enrolled",
            Caller::Holder(_) => "renewed",
        };
        note!(
            "{verb} {address}: certificate {}, valid until {}, proof {}, for {}",
            leaf.info.serial,
            format_time(leaf.info.not_after),
            proof.name(),
            joined(&leaf.info.names)
        );
        Ok(leaf.chain)
    });
    let chain = issued.await?;
    Ok(match wants_pem {
        true => reply(est::PEM_CHAIN, est::certificates_pem(&chain)),
        // RFC 7030 section 4.2.3: only the new certificate.
        false => pkcs7(est::certs_only(&chain[..1])?),
    })
}

async fn read(body: Incoming) -> Result<Bytes> {
    let too_large = || {
        let text = format!("a request may have {MAX_BODY_LEN} bytes");
        Rejected(StatusCode::PAYLOAD_TOO_LARGE, text)
    };
    ensure!(body.size_hint().lower() <= MAX_BODY_LEN as u64, too_large());
    let (mut body, mut bytes) = (Limited::new(body, MAX_BODY_LEN), Vec::new());
    // Copied, since each of many tiny chunks could keep a whole buffer alive.
    let copy = async {
        while let Some(frame) = body.frame().await {
            match frame {
                Ok(frame) => bytes.extend_from_slice(&frame.into_data().unwrap_or_default()),
                Err(error) if error.is::<LengthLimitError>() => return Err(too_large()),
                Err(_) => {
                    let text = "the request's body is damaged or cut short";
                    return Err(Rejected(StatusCode::BAD_REQUEST, text.into()));
                }
            }
        }
        Ok(())
    };
    let too_slow = |_| {
        Rejected(
            StatusCode::REQUEST_TIMEOUT,
            "the request came too slowly".into(),
        )
    };
    timeout(STEP_TIME, copy).await.map_err(too_slow)??;
    Ok(bytes.into())
}

fn parse(body: &[u8]) -> Result<Submission, Rejected> {
    Submission::parse(body).map_err(|error| {
        let text = format!("the body is no certificate request: {error}");
        Rejected(StatusCode::BAD_REQUEST, text)
    })
}

/// `None` for a fault of ours, whose text is not for the client.
fn status_of(error: &anyhow::Error) -> Option<StatusCode> {
    let kind = (error.downcast_ref::<kem_certs::Error>()).map(kem_certs::Error::kind);
    let is_forbidden = matches!(
        kind,
        Some(ErrorKind::NotProven | ErrorKind::Verify(VerifyErrorKind::ConstraintViolated))
    );
    if let Some(Rejected(status, _)) = error.downcast_ref() {
        Some(*status)
    } else if error.is::<BadToken>() {
        Some(StatusCode::UNAUTHORIZED)
    } else if error.is::<TooOften>() {
        Some(StatusCode::TOO_MANY_REQUESTS)
    } else {
        (is_forbidden || error.is::<Refused>()).then_some(StatusCode::FORBIDDEN)
    }
}

fn reply(content_type: &'static str, body: impl Into<Bytes>) -> Response {
    let mut response = Response::new(Full::new(body.into()));
    let headers = response.headers_mut();
    headers.insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
    headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}

fn pkcs7(base64: impl Into<Bytes>) -> Response {
    let mut response = reply(est::CERTS_ONLY, base64);
    // RFC 8951 has clients ignore this, but older ones demand it.
    let encoding = HeaderValue::from_static("base64");
    (response.headers_mut()).insert("content-transfer-encoding", encoding);
    response
}

fn refusal(status: StatusCode, text: &str) -> Response {
    let mut response = reply(TEXT, format!("{}\n", Escaped(text)));
    *response.status_mut() = status;
    let headers = response.headers_mut();
    if status == StatusCode::UNAUTHORIZED {
        let scheme = HeaderValue::from_static("Basic realm=\"ca-tool\"");
        headers.insert(header::WWW_AUTHENTICATE, scheme);
    } else {
        // After a 401, an EST client tries again on this connection.
        headers.insert(header::CONNECTION, HeaderValue::from_static("close"));
    }
    response
}
