//! Keeps other people's text from acting on a terminal or in a shell.

use std::borrow::Cow;

/// Replaces what a terminal would obey: control characters and changes of writing direction.
pub fn printable(text: &str) -> String {
    text.chars()
        .map(|c| match c {
            '\n' | '\r' | '\t' | '\u{2028}' | '\u{2029}' => ' ',
            '\u{61c}'
            | '\u{200e}'
            | '\u{200f}'
            | '\u{202a}'..='\u{202e}'
            | '\u{2066}'..='\u{2069}' => char::REPLACEMENT_CHARACTER,
            c if c.is_control() => char::REPLACEMENT_CHARACTER,
            c => c,
        })
        .collect()
}

/// The printable start of a text of any length, for quoting a server in a message.
pub fn excerpt(text: &str) -> String {
    const MAX_CHARS: usize = 300;
    match text.char_indices().nth(MAX_CHARS) {
        Some((end, _)) => printable(&text[..end]) + "…",
        None => printable(text),
    }
}

/// One word of a command that a person may paste into a POSIX shell.
pub fn shell_word(word: &str) -> Cow<'_, str> {
    let plain = |b: u8| b.is_ascii_alphanumeric() || b"-_./:@%+=,".contains(&b);
    if !word.is_empty() && word.bytes().all(plain) {
        return word.into();
    }
    format!("'{}'", word.replace('\'', r"'\''")).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escape_codes_and_direction_marks_do_not_survive() {
        assert_eq!(printable("a\x1b[2J\u{9b}b\u{202e}\nc"), "a\u{fffd}[2J\u{fffd}b\u{fffd} c");
    }

    #[test]
    fn an_excerpt_ends_on_a_character() {
        assert_eq!(excerpt(&"é".repeat(999)), "é".repeat(300) + "…");
    }

    #[test]
    fn shell_syntax_is_quoted() {
        assert_eq!(shell_word("https://a.example/mcp"), "https://a.example/mcp");
        assert_eq!(shell_word("a?b=$(c)'d"), r"'a?b=$(c)'\''d'");
    }
}
