//! What large results and downloads are made of.

use std::sync::LazyLock;

pub(super) const MEGABYTE: usize = 1_000_000;

/// A megabyte of a JSON string: lines of random words, so that a search for escapes or for the
/// start of a token finds as much to look at as in real text.
pub(super) static BLOCK: LazyLock<String> = LazyLock::new(|| {
    let mut random = fastrand::Rng::with_seed(1);
    let mut line = || {
        let character = |_| if random.u8(..7) == 0 { ' ' } else { random.alphanumeric() };
        (0..78).map(character).chain(['\\', 'n']).collect::<String>()
    };
    (0..MEGABYTE / 80).map(|_| line()).collect()
});

/// Whether `text` is this many blocks, once decoded.
pub(super) fn is_decoded(text: &str, megabytes: usize) -> bool {
    let block = BLOCK.replace("\\n", "\n");
    text.len() == megabytes * block.len()
        && text.as_bytes().chunks(block.len()).all(|chunk| chunk == block.as_bytes())
}
