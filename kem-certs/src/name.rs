//! The names in a certificate, and the subtrees that a CA can be confined to.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::str::FromStr;

use der::asn1::{Ia5String, OctetString};
use rustls_pki_types::DnsName;
use x509_cert::ext::pkix::name::GeneralName;

use crate::Error;
use crate::error::DerContext;
use crate::text::Escaped;

/// A subject alternative name.
///
/// Parsing goes by the text's shape; a prefix `dns:`, `ip:`, `email:` or `uri:` settles the kind.
/// Domain names are put in lower case. `Display` gives the bare name, control characters escaped.
///
/// ```
/// use kem_certs::Name;
///
/// assert_eq!("*.Example.org".parse::<Name>()?, Name::Dns("*.example.org".into()));
/// assert!(matches!("spiffe://example.org/db".parse()?, Name::Uri(_)));
/// assert!("example.org:443".parse::<Name>().is_err());
/// # Ok::<(), kem_certs::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Name {
    /// A domain name in ASCII, whose first label may be `*`.
    Dns(String),
    /// An IP address.
    Ip(IpAddr),
    /// An email address.
    Email(String),
    /// A URI.
    Uri(String),
}

impl Name {
    pub(crate) fn from_general(name: &GeneralName) -> Option<Self> {
        Some(match name {
            GeneralName::DnsName(name) => Self::Dns(name.as_str().to_ascii_lowercase()),
            GeneralName::Rfc822Name(name) => Self::Email(name.to_string()),
            GeneralName::UniformResourceIdentifier(name) => Self::Uri(name.to_string()),
            GeneralName::IpAddress(bytes) => Self::Ip(ip_from_bytes(bytes.as_bytes())?),
            _ => return None,
        })
    }

    /// Checks the name again, because anyone can build a variant.
    pub(crate) fn to_general(&self) -> Result<GeneralName, Error> {
        let checked = |text: &str, check: fn(&str) -> Result<String, &'static str>| {
            Ia5String::new(&check(text).map_err(|reason| Error::invalid_text(text, reason))?)
                .encoding()
        };
        Ok(match self {
            Self::Dns(name) => GeneralName::DnsName(checked(name, dns_name)?),
            Self::Email(name) => GeneralName::Rfc822Name(checked(name, email)?),
            Self::Uri(name) => GeneralName::UniformResourceIdentifier(checked(name, uri)?),
            Self::Ip(address) => (*address).into(),
        })
    }

    /// Whether this is a name that a TLS client can connect to.
    pub(crate) fn is_host(&self) -> bool {
        matches!(self, Self::Dns(_) | Self::Ip(_))
    }
}

impl FromStr for Name {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let (prefix, rest) = text.split_once(':').unwrap_or_default();
        let name = match prefix.to_ascii_lowercase().as_str() {
            "dns" => dns_name(rest).map(Self::Dns),
            "ip" => ip(rest)
                .map(Self::Ip)
                .ok_or("it is not an IPv4 or IPv6 address"),
            "email" => email(rest).map(Self::Email),
            "uri" => uri(rest).map(Self::Uri),
            _ => match ip(text) {
                Some(address) => Ok(Self::Ip(address)),
                None if text.rsplit_once(':').is_some_and(|(host, port)| {
                    port.parse::<u16>().is_ok() && (ip(host).is_some() || !host.contains(':'))
                }) =>
                {
                    Err("a certificate names a host without its port")
                }
                None if text.contains(':') => uri(text).map(Self::Uri),
                None if text.contains('@') => email(text).map(Self::Email),
                None => dns_name(text).map(Self::Dns),
            },
        };
        name.map_err(|reason| Error::invalid_text(text, reason))
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Dns(text) | Self::Email(text) | Self::Uri(text) => Escaped(text).fmt(f),
            Self::Ip(address) => address.fmt(f),
        }
    }
}

/// A set of names in a CA's name constraints.
///
/// `example.org` is that domain and all below it, `.example.org` only those below it, and
/// `10.0.0.0/8` or `fd00::/8` a network.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Subtree(Base);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Base {
    /// Empty for all domain names.
    Dns(String),
    Network(IpAddr, u32),
}

impl Subtree {
    pub(crate) const ALL_DNS: Self = Self(Base::Dns(String::new()));
    pub(crate) const ALL_IPV4: Self = Self(Base::Network(IpAddr::V4(Ipv4Addr::UNSPECIFIED), 0));
    pub(crate) const ALL_IPV6: Self = Self(Base::Network(IpAddr::V6(Ipv6Addr::UNSPECIFIED), 0));

    pub(crate) fn is_dns(&self) -> bool {
        matches!(self.0, Base::Dns(_))
    }

    pub(crate) fn from_general(name: &GeneralName) -> Option<Self> {
        match name {
            GeneralName::DnsName(name) => Some(Self(Base::Dns(name.to_string()))),
            GeneralName::IpAddress(bytes) => {
                let (address, mask) = bytes.as_bytes().split_at(bytes.as_bytes().len() / 2);
                let prefix = mask.iter().map(|byte| byte.count_ones()).sum();
                Some(Self(Base::Network(ip_from_bytes(address)?, prefix)))
            }
            _ => None,
        }
    }

    pub(crate) fn to_general(&self) -> der::Result<GeneralName> {
        match &self.0 {
            Base::Dns(name) => Ia5String::new(name).map(GeneralName::DnsName),
            Base::Network(address, prefix) => {
                let mut bytes = ip_bytes(*address);
                bytes.extend(mask(bytes.len(), *prefix));
                OctetString::new(bytes).map(GeneralName::IpAddress)
            }
        }
    }
}

impl FromStr for Subtree {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let (host, prefix) = text
            .split_once('/')
            .map_or((text, None), |(a, b)| (a, Some(b)));
        let base = match (ip(host), text.strip_prefix("*.").or(text.strip_prefix('.'))) {
            (Some(address), _) => network(address, prefix),
            (None, Some(parent)) => domain(parent).map(|parent| Base::Dns(format!(".{parent}"))),
            (None, None) => domain(text).map(Base::Dns),
        };
        base.map(Self)
            .map_err(|reason| Error::invalid_text(text, reason))
    }
}

impl fmt::Display for Subtree {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Base::Dns(name) if name.is_empty() => f.write_str("(every domain)"),
            Base::Dns(name) => Escaped(name).fmt(f),
            Base::Network(address, prefix) => write!(f, "{address}/{prefix}"),
        }
    }
}

fn network(address: IpAddr, prefix: Option<&str>) -> Result<Base, &'static str> {
    let bytes = ip_bytes(address);
    let bits = if address.is_ipv4() { 32 } else { 128 };
    let prefix = prefix
        .map_or(Some(bits), |prefix| {
            prefix.parse().ok().filter(|prefix| *prefix <= bits)
        })
        .ok_or("the prefix length is at most 32 for IPv4 and 128 for IPv6")?;
    if bytes
        .iter()
        .zip(mask(bytes.len(), prefix))
        .any(|(byte, mask)| byte & !mask != 0)
    {
        return Err("the address has bits set beyond the prefix length");
    }
    Ok(Base::Network(address, prefix))
}

fn mask(len: usize, prefix: u32) -> impl Iterator<Item = u8> {
    let mask = !u128::MAX.checked_shr(prefix).unwrap_or(0);
    mask.to_be_bytes().into_iter().take(len)
}

fn ip(text: &str) -> Option<IpAddr> {
    let bare = text
        .strip_prefix('[')
        .and_then(|rest| rest.strip_suffix(']'));
    bare.unwrap_or(text).parse().ok()
}

fn ip_bytes(address: IpAddr) -> Vec<u8> {
    match address {
        IpAddr::V4(address) => address.octets().to_vec(),
        IpAddr::V6(address) => address.octets().to_vec(),
    }
}

fn ip_from_bytes(bytes: &[u8]) -> Option<IpAddr> {
    let v4 = <[u8; 4]>::try_from(bytes).map(IpAddr::from);
    v4.or(<[u8; 16]>::try_from(bytes).map(IpAddr::from)).ok()
}

fn dns_name(text: &str) -> Result<String, &'static str> {
    let Some(parent) = text.strip_prefix("*.") else {
        return domain(text);
    };
    match domain(parent)? {
        parent if parent.contains('.') => Ok(format!("*.{parent}")),
        _ => Err("a wildcard needs two labels after it, as in *.example.org"),
    }
}

fn domain(text: &str) -> Result<String, &'static str> {
    if text.contains('*') {
        return Err("a wildcard can only be the whole first label, as in *.example.org");
    }
    let ascii = if text.is_ascii() {
        text.to_ascii_lowercase()
    } else {
        international(text)?
    };
    match DnsName::try_from(ascii.as_str()) {
        Ok(_) => Ok(ascii.trim_end_matches('.').to_owned()),
        Err(_) => Err(
            "a domain name has labels of 1 to 63 letters, digits and inner hyphens, \
                       and its last label is not a number",
        ),
    }
}

#[cfg(feature = "idna")]
fn international(text: &str) -> Result<String, &'static str> {
    idna::domain_to_ascii(text).map_err(|_| "it is not an international domain name (UTS 46)")
}

#[cfg(not(feature = "idna"))]
fn international(_: &str) -> Result<String, &'static str> {
    Err("write an international domain name in its xn-- form")
}

fn email(text: &str) -> Result<String, &'static str> {
    let is_atom = |atom: &str| {
        !atom.is_empty()
            && atom
                .bytes()
                .all(|c| c.is_ascii_alphanumeric() || b"!#$%&'*+-/=?^_`{|}~".contains(&c))
    };
    match text.rsplit_once('@') {
        Some((local, host)) if local.len() <= 64 && local.split('.').all(is_atom) => {
            Ok(format!("{local}@{}", domain(host)?))
        }
        _ => Err("an email address is user@domain, with up to 64 ASCII characters for the user"),
    }
}

/// RFC 5280 section 4.2.1.6 wants an absolute URI, in ASCII.
fn uri(text: &str) -> Result<String, &'static str> {
    let (scheme, rest) = text.split_once(':').unwrap_or_default();
    let scheme_is_valid = scheme.starts_with(|c: char| c.is_ascii_alphabetic())
        && scheme
            .bytes()
            .all(|c| c.is_ascii_alphanumeric() || b"+-.".contains(&c));
    let rest_is_valid = !rest.trim_start_matches('/').is_empty()
        && rest
            .bytes()
            .all(|c| c.is_ascii_graphic() && !b"\"<>\\^`{|}".contains(&c));
    if scheme_is_valid && rest_is_valid {
        Ok(text.to_owned())
    } else {
        Err("a URI has a scheme, and percent-encodes spaces and other special characters")
    }
}
