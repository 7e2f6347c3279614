//! Folding of case and width, and the character classes that give back what it loses.

use unicode_normalization::UnicodeNormalization;

/// How many values [`class`] takes.
pub const CLASSES: usize = 11;

/// The kind of character, below [`CLASSES`]. The numbers are part of the saved-model format.
pub fn class(c: char) -> u32 {
    if matches!(c, '²' | '³' | '¹' | '\u{2070}'..='\u{209c}') {
        return 7;
    }
    match plain_form(c) {
        c if is_han(c) => 1,
        'a'..='z' => 2,
        'A'..='Z' => 3,
        '0'..='9' => 4,
        c if c.is_lowercase() => 5,
        c if c.is_uppercase() => 6,
        '\n' | '\r' | '\u{2028}' | '\u{2029}' => 9,
        c if c.is_whitespace() => 8,
        c if c.is_ascii_punctuation() || matches!(c, '\u{2010}'..='\u{2027}' | '、'..='〟') => 10,
        _ => 0,
    }
}

/// The same character whatever its case and width. Always one character, so offsets hold.
pub(super) fn fold(c: char) -> char {
    if is_han(c) {
        return c;
    }
    let plain = plain_form(c);
    plain.to_lowercase().next().unwrap_or(plain)
}

pub(crate) fn is_han(c: char) -> bool {
    matches!(c, '\u{4e00}'..='\u{9fff}' | '\u{3400}'..='\u{4dbf}' | '\u{20000}'..='\u{2ee5f}' | '\u{30000}'..='\u{3347f}')
}

/// The compatibility form (`Ｍ` and `𝑀` give `M`), where that is a single character.
pub(super) fn plain_form(c: char) -> char {
    match c {
        c if c.is_ascii() || is_han(c) => c,
        // bert-base-chinese has none of these, common as they are.
        '“' | '”' => '"',
        '‘' | '’' => '\'',
        '\u{2010}'..='\u{2015}' => '-',
        _ => {
            let mut forms = std::iter::once(c).nfkc();
            forms.next().filter(|_| forms.next().is_none()).unwrap_or(c)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn class_numbers_are_those_of_saved_models() {
        let classes = [
            "😀°√",
            "力𠮷",
            "mｍ",
            "MＭ𝑀",
            "3３",
            "μθ",
            "ΔΩ",
            "²₀⁻",
            " \t\u{3000}\u{a0}",
            "\n\r",
            "，。$“…",
        ];
        assert_eq!(classes.len(), CLASSES);
        for (number, members) in (0..).zip(classes) {
            members.chars().for_each(|c| assert_eq!(class(c), number, "{c:?}"));
        }
    }

    #[test]
    fn folding_drops_case_and_width_and_keeps_the_length() {
        assert_eq!("３Ｍ公司，IBM“Δ”㎏".chars().map(fold).collect::<String>(), "3m公司,ibm\"δ\"㎏");
    }
}
