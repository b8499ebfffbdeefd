//! Statuses and headers.

use std::ops::Range;
use std::sync::Arc;
use std::time::SystemTime;

use headers::{
    AcceptRanges, ContentLength, ContentRange, ContentType, ETag, HeaderMapExt, IfMatch,
    IfModifiedSince, IfNoneMatch, IfRange, IfUnmodifiedSince, LastModified,
};
use http_range::{HttpRange, HttpRangeParseError};
use hyper::header::{ALLOW, HeaderValue, IF_RANGE, LOCATION, RANGE, X_CONTENT_TYPE_OPTIONS};
use hyper::http::request::Parts;
use hyper::{HeaderMap, Method, Response, StatusCode, Uri};

use super::body::{self, Body, Client, Source};

/// A redirect repeats the client's own text, and each stream can hold one.
const MAX_LOCATION_LEN: usize = 4 << 10;

pub(super) type Reply = Response<Body>;

pub(super) fn file(request: &Parts, source: Source, client: Arc<Client>) -> Reply {
    let (len, validators) = (source.metadata.len(), Validators::of(&source));
    let mut reply = Response::new(body::empty());
    let headers = reply.headers_mut();
    validators.announce(headers);
    let (status, range) = validators.select(request, len);
    match status {
        StatusCode::RANGE_NOT_SATISFIABLE => {
            headers.typed_insert(ContentRange::unsatisfied_bytes(len))
        }
        StatusCode::PARTIAL_CONTENT => {
            if let Ok(part) = ContentRange::bytes(range.clone(), len) {
                headers.typed_insert(part);
            }
        }
        _ => {}
    }
    if status.is_success() {
        let kind = mime_guess::from_path(&source.path).first_or_octet_stream();
        headers.typed_insert(ContentType::from(kind));
        headers.insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
        headers.typed_insert(AcceptRanges::bytes());
        headers.typed_insert(ContentLength(range.end - range.start));
        *reply.body_mut() = body::file(source, range, client);
    }
    *reply.status_mut() = status;
    reply
}

struct Validators {
    tag: ETag,
    /// HTTP has no date before 1970, and allows none in the future (RFC 9110 section 8.8.2.1).
    date: Option<SystemTime>,
}

impl Validators {
    fn of(source: &Source) -> Self {
        let tag = format!("\"{:016x}\"", body::version(&source.metadata));
        let past = SystemTime::UNIX_EPOCH..=SystemTime::now();
        Self {
            tag: tag.parse().expect("hex digits in quotes are an entity tag"),
            date: source
                .metadata
                .modified()
                .ok()
                .filter(|date| past.contains(date)),
        }
    }

    fn announce(&self, headers: &mut HeaderMap) {
        headers.typed_insert(self.tag.clone());
        if let Some(date) = self.date {
            headers.typed_insert(LastModified::from(date));
        }
    }

    /// The status, and the bytes to send, in the order of RFC 9110 section 13.2.2.
    fn select(&self, request: &Parts, len: u64) -> (StatusCode, Range<u64>) {
        let headers = &request.headers;
        let is_as_expected = match headers.typed_get::<IfMatch>() {
            Some(tags) => tags.precondition_passes(&self.tag),
            None => (headers.typed_get::<IfUnmodifiedSince>().zip(self.date))
                .is_none_or(|(since, date)| since.precondition_passes(date)),
        };
        let is_news = match headers.typed_get::<IfNoneMatch>() {
            Some(tags) => tags.precondition_passes(&self.tag),
            None => (headers.typed_get::<IfModifiedSince>().zip(self.date))
                .is_none_or(|(since, date)| since.is_modified(date)),
        };
        if !is_as_expected {
            return (StatusCode::PRECONDITION_FAILED, 0..0);
        }
        if !is_news {
            return (StatusCode::NOT_MODIFIED, 0..0);
        }
        let has_parts = request.method == Method::GET && len > 0 && self.may_resume(headers);
        let asked = headers.get(RANGE).filter(|_| has_parts);
        let parts = asked.map(|asked| HttpRange::parse_bytes(asked.as_bytes(), len));
        match parts.as_ref().map(Result::as_deref) {
            Some(Ok(&[HttpRange { start, length }])) => {
                (StatusCode::PARTIAL_CONTENT, start..start + length)
            }
            Some(Err(HttpRangeParseError::NoOverlap)) => (StatusCode::RANGE_NOT_SATISFIABLE, 0..0),
            // Section 14.2 lets a server ignore several ranges, or ones that it cannot read.
            _ => (StatusCode::OK, 0..len),
        }
    }

    /// Only an exact match will do (section 13.1.5): a file can be replaced by an older one.
    fn may_resume(&self, headers: &HeaderMap) -> bool {
        let ours = [
            Some(IfRange::etag(self.tag.clone())),
            self.date.map(IfRange::date),
        ];
        let theirs = headers.typed_get::<IfRange>();
        !headers.contains_key(IF_RANGE) || (theirs.is_some() && ours.contains(&theirs))
    }
}

pub(super) fn redirect_to_directory(uri: &Uri) -> Reply {
    // Relative, because a path that begins with two slashes would name another host.
    let name = uri.path().rsplit('/').next().unwrap_or_default();
    let query = uri.query().map(|query| format!("?{query}"));
    let location = format!("./{name}/{}", query.unwrap_or_default());
    if location.len() > MAX_LOCATION_LEN {
        return refusal(StatusCode::URI_TOO_LONG);
    }
    let Ok(location) = location.try_into() else {
        return refusal(StatusCode::BAD_REQUEST);
    };
    let mut reply = refusal(StatusCode::MOVED_PERMANENTLY);
    reply.headers_mut().insert(LOCATION, location);
    reply
}

pub(super) fn method_not_allowed() -> Reply {
    let mut reply = refusal(StatusCode::METHOD_NOT_ALLOWED);
    let allowed = HeaderValue::from_static("GET, HEAD");
    reply.headers_mut().insert(ALLOW, allowed);
    reply
}

pub(super) fn refusal(status: StatusCode) -> Reply {
    let text = format!("{status}\n");
    let len = ContentLength(text.len() as u64);
    let mut reply = Response::new(body::text(text));
    *reply.status_mut() = status;
    reply.headers_mut().typed_insert(ContentType::text_utf8());
    reply.headers_mut().typed_insert(len);
    reply
}
