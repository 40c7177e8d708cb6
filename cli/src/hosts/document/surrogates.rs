//! JSON allows half a surrogate pair, such as `\ud83d`, and Node writes one when text is cut inside
//! an emoji. No Rust string holds that, so the parser sees a stand-in for the escape's backslash.

/// A noncharacter, which Unicode sets aside for such use.
const MARK: &str = "\u{fdd0}";
const HIDDEN_BACKSLASH: &str = "\u{fdd0}b";
const HIDDEN_MARK: &str = "\u{fdd0}m";
const ESCAPE_BYTES: usize = r"\ud83d".len();

pub(super) fn hide(text: &str) -> String {
    let text = text.replace(MARK, HIDDEN_MARK);
    let (mut hidden, mut rest) = (String::with_capacity(text.len()), text.as_str());
    while let Some(at) = rest.find('\\') {
        let escape = &rest[at..];
        let (backslash, length) = match (code_unit(escape, 0), code_unit(escape, ESCAPE_BYTES)) {
            (Some(0xd800..=0xdbff), Some(0xdc00..=0xdfff)) => ("\\", 2 * ESCAPE_BYTES),
            (Some(0xd800..=0xdfff), _) => (HIDDEN_BACKSLASH, ESCAPE_BYTES),
            _ if escape.starts_with(r"\\") => ("\\", 2),
            _ => ("\\", 1),
        };
        hidden.extend([&rest[..at], backslash, &escape[1..length]]);
        rest = &escape[length..];
    }
    hidden + rest
}

pub(super) fn restore(text: &str) -> String {
    text.replace(HIDDEN_BACKSLASH, "\\").replace(HIDDEN_MARK, MARK)
}

fn code_unit(text: &str, at: usize) -> Option<u16> {
    u16::from_str_radix(text.get(at..at + ESCAPE_BYTES)?.strip_prefix(r"\u")?, 16).ok()
}
