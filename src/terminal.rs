//! Showing users' text in a terminal without letting it drive the terminal.

use std::borrow::Cow;

use unicode_width::UnicodeWidthStr;

/// `text` on one line, with a visible stand-in for each character that a terminal would obey.
pub fn printable(text: &str) -> Cow<'_, str> {
    if text.chars().all(|c| stand_in(c) == c) {
        return text.into();
    }
    text.chars().map(stand_in).collect()
}

fn stand_in(c: char) -> char {
    match c {
        // Unicode's Control Pictures block follows ASCII's order.
        '\0'..='\x1f' => char::from_u32(0x2400 + u32::from(c)).unwrap_or(c),
        // The other controls, line separators, and the marks that reorder a line.
        '\x7f'..='\u{9f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => '\u{fffd}',
        _ => c,
    }
}

/// How many columns `text` takes once printable; a Han character takes two.
pub(crate) fn columns(text: &str) -> usize {
    printable(text).width()
}

/// Printable `text`, with spaces after it to fill `width` columns.
pub(crate) fn padded(text: &str, width: usize) -> String {
    printable(text).into_owned() + &" ".repeat(width.saturating_sub(columns(text)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escape_sequences_and_line_breaks_become_visible() {
        assert_eq!(printable("北\x1b[2J\n\u{9b}\u{202e}京😀"), "北␛[2J␊\u{fffd}\u{fffd}京😀");
    }

    #[test]
    fn padding_counts_han_characters_twice() {
        assert_eq!(padded("地名", 6), "地名  ");
    }
}
