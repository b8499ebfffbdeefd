//! Keeps text as text, in each format. It may come from a user's file.

/// Whether a character would steer a terminal, reorder the text around it, or spoil XML.
pub(crate) fn is_control(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{2028}'..='\u{202E}' | '\u{2066}'..='\u{2069}' | '\u{FFFE}' | '\u{FFFF}')
}

/// With such characters spelled out, for a terminal.
pub(crate) fn plain(text: &str) -> String {
    let mut out = String::new();
    for c in text.chars() {
        match is_control(c) {
            true => out.extend(c.escape_default()),
            false => out.push(c),
        }
    }
    out
}

fn replacing(text: &str, replace: impl Fn(char) -> Option<&'static str>) -> String {
    let mut out = String::new();
    for c in plain(text).chars() {
        match replace(c) {
            Some(replacement) => out += replacement,
            None => out.push(c),
        }
    }
    out
}

/// For HTML and SVG.
pub(crate) fn html(text: &str) -> String {
    replacing(text, |c| match c {
        '&' => Some("&amp;"),
        '<' => Some("&lt;"),
        '>' => Some("&gt;"),
        '"' => Some("&quot;"),
        _ => None,
    })
}

pub(crate) fn markdown(text: &str) -> String {
    let escaped = replacing(text, |c| match c {
        '\\' => Some(r"\\"),
        '`' => Some(r"\`"),
        '*' => Some(r"\*"),
        '_' => Some(r"\_"),
        '~' => Some(r"\~"),
        '$' => Some(r"\$"),
        '|' => Some(r"\|"),
        '<' => Some(r"\<"),
        '&' => Some(r"\&"),
        _ => None,
    });
    escaped.replace("](", r"]\(")
}

pub(crate) fn latex(text: &str) -> String {
    replacing(text, |c| match c {
        '\\' => Some(r"\textbackslash{}"),
        '{' => Some(r"\{"),
        '}' => Some(r"\}"),
        '$' => Some(r"\$"),
        '&' => Some(r"\&"),
        '#' => Some(r"\#"),
        '%' => Some(r"\%"),
        '_' => Some(r"\_"),
        '^' => Some(r"\textasciicircum{}"),
        '~' => Some(r"\textasciitilde{}"),
        '<' => Some(r"\textless{}"),
        '>' => Some(r"\textgreater{}"),
        '|' => Some(r"\textbar{}"),
        // After the end of a row, these would be its arguments.
        '[' => Some("{[}"),
        '*' => Some("{*}"),
        '≥' => Some(r"$\geq$"),
        '≤' => Some(r"$\leq$"),
        '×' => Some(r"$\times$"),
        '±' => Some(r"$\pm$"),
        '≈' => Some(r"$\approx$"),
        'λ' => Some(r"$\lambda$"),
        'µ' | 'μ' => Some(r"$\mu$"),
        _ => None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markup_in_text_does_nothing() {
        let text = "<b>\\input{x}% [a](b)|\x1b[2J\n";
        assert_eq!(plain("e\u{308}\u{a0}\u{202e}"), "e\u{308}\u{a0}\\u{202e}");
        assert_eq!(html(text), r"&lt;b&gt;\input{x}% [a](b)|\u{1b}[2J\n");
        assert_eq!(markdown(text), r"\<b>\\input{x}% [a]\(b)\|\\u{1b}[2J\\n");
        assert_eq!(
            latex("\\input{x}% a_b & ≥"),
            r"\textbackslash{}input\{x\}\% a\_b \& $\geq$"
        );
    }
}
