//! The client of the service.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use headers::authorization::Bearer;
use headers::{Authorization, HeaderMapExt};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Bytes;
use hyper::{Method, Uri, header};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use kem_certs::enroll::{Challenge, Request};
use kem_certs::pki_types::{CertificateDer, CertificateRevocationListDer, ServerName, UnixTime};
use kem_certs::{
    CertificateInfo, Credential, Name, PrivateKey, Purpose, Verifier, VerifyError, VerifyErrorKind,
    files,
};
use kem_suite::SignatureAlgorithm;
use kemtls_core::{Authentication, ChainVerifier, ClientConfig, Refusal};
use kemtls_tokio::Connector;
use kemtls_tokio::hyper::HttpsConnector;

use crate::est::{self, Submission};

const CONNECT_TIME: Duration = Duration::from_secs(10);
/// As long as the service keeps a connection.
const REQUEST_TIME: Duration = Duration::from_secs(120);

#[derive(clap::Args)]
pub(super) struct Remote {
    /// The service, such as `https://ca.example.org:8443`
    #[arg(value_name = "URL", value_parser = origin)]
    url: String,
    /// The roots that the service's certificate must lead to; repeatable
    #[arg(long, value_name = "FILE", required = true)]
    cacert: Vec<PathBuf>,
}

/// A few requests under one identity.
pub(super) struct Session {
    url: String,
    client: Client<HttpsConnector, Full<Bytes>>,
    token: Option<Authorization<Bearer>>,
    judge: Arc<Judge>,
}

/// Validates chains for a host that must reach the CA even when its CRLs have run out. So a CRL
/// counts only for what it lists.
pub(super) struct Judge {
    pub(super) roots: Verifier,
    with_crls: Option<Verifier>,
}

impl Remote {
    /// Read for each use, so that a change of root needs no restart.
    pub(super) fn judge(&self, crls: Vec<CertificateRevocationListDer<'static>>) -> Result<Judge> {
        let mut builder = Verifier::builder().signature_algorithms(SignatureAlgorithm::all());
        for path in &self.cacert {
            builder = builder.roots(files::certificates(path)?);
        }
        Ok(Judge {
            roots: builder.clone().build()?,
            with_crls: builder.crls(crls).build().ok().filter(Verifier::has_crls),
        })
    }

    pub(super) fn session(
        &self,
        credential: Option<&Credential>,
        token: Option<&str>,
        crls: Vec<CertificateRevocationListDer<'static>>,
    ) -> Result<Session> {
        let judge = Arc::new(self.judge(crls)?);
        let mut config = ClientConfig::builder().chain_verifier(judge.clone());
        if let Some(credential) = credential {
            // Both sides authenticate in the same way.
            if credential.key().as_kem().is_none() {
                config = config.authentication(Authentication::Signature);
            }
            config = config.credential(credential.clone());
        }
        // Otherwise an impostor who got the token could read it once the service's key leaks.
        let tls = Connector::new(config.alpn(["http/1.1"]).build()?).wait_for_confirmation(true);
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_connect_timeout(Some(CONNECT_TIME));
        let token = token.map(Authorization::bearer).transpose();
        Ok(Session {
            url: self.url.clone(),
            client: Client::builder(TokioExecutor::new()).build(HttpsConnector::over(tcp, tls)),
            token: token.map_err(|_| anyhow!("the token is damaged; copy it again"))?,
            judge,
        })
    }
}

impl Session {
    pub(super) async fn get(&self, path: &str) -> Result<Bytes> {
        self.exchange(Method::GET, path, String::new()).await
    }

    /// Has `key` certified, and returns what belongs in its chain's file. A key that is not new has
    /// proved itself in the handshake.
    pub(super) async fn certificate(
        &self,
        path: &str,
        key: &PrivateKey,
        names: &[Name],
        is_new: bool,
    ) -> Result<Vec<CertificateDer<'static>>> {
        let mut submission = Submission {
            request: Request::new(key, names)?,
            response: None,
        };
        if is_new && key.as_kem().is_some() {
            let challenge = self.exchange(Method::POST, est::CHALLENGE, submission.to_body());
            let challenge = Challenge::parse(&challenge.await?)?;
            submission.response = Some(challenge.respond(&submission.request, key)?);
        }
        let answer = self
            .exchange(Method::POST, path, submission.to_body())
            .await?;
        (self.judge.check_issued(&answer, key, names)).context("the CA's answer is of no use")
    }

    async fn exchange(&self, method: Method, path: &str, body: String) -> Result<Bytes> {
        let mut request = hyper::Request::builder()
            .method(method)
            .uri(format!("{}{path}", self.url))
            .header(header::ACCEPT, format!("{}, */*", est::PEM_CHAIN))
            .body(Full::from(body))?;
        if let Some(token) = &self.token {
            request.headers_mut().typed_insert(token.clone());
        }
        let exchange = async {
            let response = self.client.request(request).await.map_err(plain)?;
            let status = response.status();
            let mut body = Limited::new(response.into_body(), files::MAX_LEN as usize);
            let mut bytes = Vec::new();
            while let Some(frame) = body.frame().await {
                let frame = frame.map_err(|error| anyhow!("cannot read the answer: {error}"))?;
                bytes.extend_from_slice(&frame.into_data().unwrap_or_default());
            }
            let said = || String::from_utf8_lossy(&bytes[..bytes.len().min(1000)]);
            ensure!(status.is_success(), "{} ({status})", said().trim());
            Ok(Bytes::from(bytes))
        };
        let result = tokio::time::timeout(REQUEST_TIME, exchange).await;
        let result = result.unwrap_or_else(|_| Err(anyhow!("no answer in {REQUEST_TIME:?}")));
        result.with_context(|| self.url.clone())
    }
}

impl Judge {
    pub(super) fn verify(
        &self,
        chain: &[CertificateDer<'_>],
        server: Option<&ServerName<'_>>,
        now: UnixTime,
    ) -> Result<(), VerifyError> {
        let purpose = server.map(|_| Purpose::Server);
        let verify = |verifier: &Verifier| verifier.verify(chain, purpose, server, now).map(drop);
        match self.with_crls.as_ref().map(verify) {
            Some(Ok(())) => Ok(()),
            Some(Err(error)) if error.kind() == VerifyErrorKind::Revoked => Err(error),
            _ => verify(&self.roots),
        }
    }

    fn check_issued(
        &self,
        answer: &[u8],
        key: &PrivateKey,
        names: &[Name],
    ) -> Result<Vec<CertificateDer<'static>>> {
        let credential = Credential::new(est::parse_certificates(answer)?, key.clone())?;
        let mut chain = credential.chain().to_vec();
        self.verify(&chain, None, UnixTime::now())?;
        let leaf = CertificateInfo::of(&chain[0])?;
        let has_names = names.iter().all(|name| leaf.names.contains(name));
        ensure!(has_names, "the certificate lacks a name");
        // A reload refuses a bare leaf after a chain, unless the file shows that a root issued it.
        if chain.len() == 1 {
            let is_issuer = |root: &&CertificateDer<'_>| {
                CertificateInfo::of(root).is_ok_and(|root| root.subject == leaf.issuer)
            };
            chain.extend(self.roots.roots().find(is_issuer).cloned());
        }
        Ok(chain)
    }
}

impl ChainVerifier for Judge {
    fn verify_server(
        &self,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        now: UnixTime,
    ) -> Result<(), Refusal> {
        Ok(self.verify(chain, Some(name), now)?)
    }

    fn signature_algorithms(&self) -> Vec<SignatureAlgorithm> {
        self.roots.signature_algorithms().to_vec()
    }
}

/// Without hyper's "client error (Connect)" before the cause.
fn plain(error: hyper_util::client::legacy::Error) -> anyhow::Error {
    let error = anyhow::Error::from(error);
    let causes = error.chain().skip(1).map(ToString::to_string);
    let mut causes: Vec<_> = causes.collect();
    causes.dedup();
    match causes.is_empty() {
        true => error,
        false => anyhow!(causes.join(": ")),
    }
}

fn origin(text: &str) -> Result<String, &'static str> {
    let uri = text.parse::<Uri>().ok().filter(|uri| {
        uri.scheme_str().is_none_or(|scheme| scheme == "https")
            && ["", est::BASE].contains(&uri.path().trim_end_matches('/'))
            && uri.query().is_none()
    });
    let authority = uri.as_ref().and_then(Uri::authority).filter(|authority| {
        // `Uri` takes a port that is no number for none.
        let port = authority.port_u16().map(|port| format!(":{port}"));
        authority.as_str() == format!("{}{}", authority.host(), port.unwrap_or_default())
    });
    (authority.map(|authority| format!("https://{authority}"))).ok_or("use https://HOST:PORT")
}
