//! The file server of `kemtls server --www`.

use std::convert::Infallible;
use std::error::Error as _;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use http_body_util::{Either, Full};
use hyper::body::{Bytes, Incoming};
use hyper::header::{ALLOW, CONTENT_TYPE, HeaderValue, LOCATION, X_CONTENT_TYPE_OPTIONS};
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode, Uri};
use hyper_util::rt::{TokioExecutor, TokioIo};
use percent_encoding::percent_decode_str;
use tokio::io::{AsyncRead, AsyncWrite};
use tower_http::services::ServeFile;
use tower_http::services::fs::ServeFileSystemResponseBody;

use crate::failure::Failure;

pub(crate) const ALPN: [&str; 2] = ["h2", "http/1.1"];
/// Each stream can hold a file open.
const MAX_STREAMS: u32 = 32;

type Reply = Response<Either<Full<Bytes>, ServeFileSystemResponseBody>>;

pub(crate) struct Site {
    root: PathBuf,
    secrets: Vec<PathBuf>,
}

enum Found {
    File(PathBuf),
    /// A directory, named without the slash that relative links need.
    Directory,
}

impl Site {
    /// The files in `secrets` are never served, even if they lie in `root`.
    pub(crate) fn open(root: &Path, secrets: Vec<PathBuf>) -> Result<Self, Failure> {
        let resolved = fs::read_dir(root).and_then(|_| fs::canonicalize(root));
        let secrets = secrets
            .iter()
            .filter_map(|path| fs::canonicalize(path).ok());
        Ok(Self {
            root: resolved.map_err(|error| Failure::of_file(root, &error))?,
            secrets: secrets.collect(),
        })
    }

    pub(crate) async fn serve(
        self: &Arc<Self>,
        io: impl AsyncRead + AsyncWrite + Unpin,
        is_http2: bool,
    ) -> io::Result<()> {
        let io = TokioIo::new(io);
        let service = service_fn(|request| {
            let site = self.clone();
            async move { Ok::<_, Infallible>(site.respond(request).await) }
        });
        let result = if is_http2 {
            let mut builder = http2::Builder::new(TokioExecutor::new());
            builder.max_concurrent_streams(MAX_STREAMS);
            builder.serve_connection(io, service).await
        } else {
            let mut builder = http1::Builder::new();
            builder.half_close(true);
            builder.serve_connection(io, service).await
        };
        result.or_else(
            |error| match error.source().and_then(|e| e.downcast_ref::<io::Error>()) {
                // HTTP frames its own messages, and browsers leave without close_notify.
                Some(cause) if cause.kind() == io::ErrorKind::UnexpectedEof => Ok(()),
                _ => Err(io::Error::other(explain(&error))),
            },
        )
    }

    async fn respond(self: Arc<Self>, request: Request<Incoming>) -> Reply {
        if request.method() != Method::GET && request.method() != Method::HEAD {
            let mut reply = refusal(StatusCode::METHOD_NOT_ALLOWED);
            let allowed = HeaderValue::from_static("GET, HEAD");
            reply.headers_mut().insert(ALLOW, allowed);
            return reply;
        }
        let uri = request.uri().clone();
        let found = tokio::task::spawn_blocking(move || self.find(uri.path())).await;
        match found {
            Ok(Some(Found::File(path))) => match ServeFile::new(path).try_call(request).await {
                Ok(mut reply) => {
                    let nosniff = HeaderValue::from_static("nosniff");
                    reply.headers_mut().insert(X_CONTENT_TYPE_OPTIONS, nosniff);
                    reply.map(Either::Right)
                }
                Err(_) => refusal(StatusCode::INTERNAL_SERVER_ERROR),
            },
            Ok(Some(Found::Directory)) => redirect_to_directory(request.uri()),
            Ok(None) => refusal(StatusCode::NOT_FOUND),
            Err(_) => refusal(StatusCode::INTERNAL_SERVER_ERROR),
        }
    }

    fn find(&self, url_path: &str) -> Option<Found> {
        let decoded = percent_decode_str(url_path).decode_utf8().ok()?;
        let relative = Path::new(decoded.strip_prefix('/')?.trim_start_matches('/'));
        let mut path = self.resolve(is_public(relative).then(|| self.root.join(relative))?)?;
        if path.is_dir() {
            if !url_path.ends_with('/') {
                return Some(Found::Directory);
            }
            path = self.resolve(path.join("index.html"))?;
        }
        // Opening a pipe would wait for a writer.
        (path.is_file() && !self.secrets.contains(&path)).then_some(Found::File(path))
    }

    /// Follows symbolic links, if they end inside the root.
    fn resolve(&self, path: PathBuf) -> Option<PathBuf> {
        let path = fs::canonicalize(path).ok()?;
        path.starts_with(&self.root).then_some(path)
    }
}

/// Refuses `..`, and hidden names such as `.git` and `.env`.
fn is_public(relative: &Path) -> bool {
    relative.components().all(|part| match part {
        Component::Normal(name) => {
            name == ".well-known" || !name.as_encoded_bytes().starts_with(b".")
        }
        _ => false,
    })
}

fn redirect_to_directory(uri: &Uri) -> Reply {
    // Relative, because a path that begins with two slashes would name another host.
    let name = uri.path().rsplit('/').next().unwrap_or_default();
    let query = uri.query().map(|query| format!("?{query}"));
    let Ok(location) = format!("./{name}/{}", query.unwrap_or_default()).try_into() else {
        return refusal(StatusCode::BAD_REQUEST);
    };
    let mut reply = refusal(StatusCode::MOVED_PERMANENTLY);
    reply.headers_mut().insert(LOCATION, location);
    reply
}

fn refusal(status: StatusCode) -> Reply {
    let mut reply = Response::new(Either::Left(format!("{status}\n").into()));
    *reply.status_mut() = status;
    let text = HeaderValue::from_static("text/plain; charset=utf-8");
    reply.headers_mut().insert(CONTENT_TYPE, text);
    reply
}

/// hyper's own text leaves out the cause.
pub(crate) fn explain(error: &hyper::Error) -> String {
    let causes = std::iter::successors(error.source(), |&cause| cause.source());
    let text = causes.fold(error.to_string(), |text, cause| format!("{text}: {cause}"));
    text.replace(char::is_control, "\u{fffd}")
}
