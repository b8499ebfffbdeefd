//! The entries of an allow-list.

use kem_certs::Name;

/// Admits a client that has a matching name.
#[derive(Clone, Debug)]
pub struct Rule(Pattern);

#[derive(Clone, Debug)]
enum Pattern {
    Exact(Name),
    /// With a leading dot, only the names below it.
    DnsSuffix(String),
    /// With a trailing slash, only the paths below it.
    UriPrefix(String),
}

fn parse(kind: &str, text: &str) -> Result<Name, String> {
    let name = format!("{kind}:{text}").parse::<Name>();
    name.map_err(|error| error.to_string())
}

impl Rule {
    pub fn dns(text: &str) -> Result<Self, String> {
        let name = parse("dns", text).map_err(|error| match text.contains('*') {
            true => format!("{error}; for a pattern, use --allow-dns-suffix"),
            false => error,
        })?;
        Ok(Self(Pattern::Exact(name)))
    }

    pub fn uri(text: &str) -> Result<Self, String> {
        Ok(Self(Pattern::Exact(parse("uri", text)?)))
    }

    pub fn email(text: &str) -> Result<Self, String> {
        Ok(Self(Pattern::Exact(parse("email", text)?)))
    }

    pub fn dns_suffix(text: &str) -> Result<Self, String> {
        if text.contains('*') {
            return Err("a suffix has no *; write example.org, or .example.org to leave that name itself out".into());
        }
        let (dot, domain) = text.split_at(usize::from(text.starts_with('.')));
        let domain = parse("dns", domain)?;
        Ok(Self(Pattern::DnsSuffix(format!("{dot}{domain}"))))
    }

    pub fn uri_prefix(text: &str) -> Result<Self, String> {
        if text.contains(['*', '?', '#']) {
            return Err("a prefix has no *, ? or #; write it as spiffe://example.org/prod".into());
        }
        parse("uri", text).map(|_| Self(Pattern::UriPrefix(text.into())))
    }

    /// An exact name that its author may have taken for a pattern.
    pub(super) fn literal_star(&self) -> Option<&Name> {
        match &self.0 {
            Pattern::Exact(name) if name.to_string().contains('*') => Some(name),
            _ => None,
        }
    }

    pub(crate) fn matches(&self, name: &Name) -> bool {
        match (&self.0, name) {
            (Pattern::Exact(Name::Email(ours)), Name::Email(theirs)) => {
                let both = ours.rsplit_once('@').zip(theirs.rsplit_once('@'));
                both.is_some_and(|(a, b)| a.0 == b.0 && a.1.eq_ignore_ascii_case(b.1))
            }
            (Pattern::Exact(ours), theirs) => ours == theirs,
            (Pattern::DnsSuffix(suffix), Name::Dns(name)) => {
                name.strip_suffix(suffix)
                    .is_some_and(|rest| match suffix.starts_with('.') {
                        true => !rest.is_empty(),
                        false => rest.is_empty() || rest.ends_with('.'),
                    })
            }
            (Pattern::UriPrefix(prefix), Name::Uri(uri)) => {
                uri.strip_prefix(prefix).is_some_and(|rest| {
                    let is_whole =
                        prefix.ends_with('/') || rest.is_empty() || rest.starts_with('/');
                    is_whole && !climbs(rest)
                })
            }
            _ => false,
        }
    }
}

/// Whether a service that normalises this path could find itself above its start.
fn climbs(path: &str) -> bool {
    let path = path
        .to_ascii_lowercase()
        .replace("%2e", ".")
        .replace("%2f", "/")
        .replace("%5c", "/");
    path.split(['/', '\\', '?', '#'])
        .any(|segment| segment == "..")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn assert_splits(rule: Result<Rule, String>, admitted: &str, refused: &str) {
        let rule = rule.unwrap();
        for (names, expected) in [(admitted, true), (refused, false)] {
            for name in names.split_whitespace() {
                assert_eq!(rule.matches(&name.parse().unwrap()), expected, "{name}");
            }
        }
    }

    #[test]
    fn a_suffix_matches_whole_labels() {
        let others = "badexample.org example.org.net org a@example.org x://a.example.org";
        let below = "a.example.org a.b.EXAMPLE.org *.example.org";
        assert_splits(
            Rule::dns_suffix("Example.org."),
            &format!("example.org {below}"),
            others,
        );
        assert_splits(
            Rule::dns_suffix(".example.org"),
            below,
            &format!("example.org {others}"),
        );
        for bad in ["", ".", "..org", "*.example.org"] {
            Rule::dns_suffix(bad).unwrap_err();
        }
    }

    #[test]
    fn a_prefix_matches_whole_segments() {
        assert_splits(
            Rule::uri_prefix("s://d/prod"),
            "s://d/prod s://d/prod/ s://d/prod/a/b s://d/prod/..a",
            "s://d/production s://d s://d/Prod s://d/prod/../x s://d/prod/%2E%2e%2Fx s://d/prod?/ \
             s://d/prod/..%5Cx",
        );
        assert_splits(
            Rule::uri_prefix("s://d/prod/"),
            "s://d/prod/a",
            "s://d/prod",
        );
        assert_splits(
            Rule::uri_prefix("s://d"),
            "s://d/a",
            "s://d.e/a s://d@e/a s://d:1/a",
        );
        for bad in ["", "s://", "s://d/*", "s://d/?a"] {
            Rule::uri_prefix(bad).unwrap_err();
        }
    }

    #[test]
    fn only_the_domain_of_an_email_address_ignores_case() {
        let rule = Rule::email("ann@Example.org");
        assert!(
            rule.clone()
                .unwrap()
                .matches(&Name::Email("ann@EXAMPLE.ORG".into()))
        );
        assert_splits(
            rule,
            "ann@example.org",
            "Ann@example.org joann@example.org example.org",
        );
    }
}
