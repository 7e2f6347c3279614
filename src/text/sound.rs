//! How a character is read: MFE-NER's Trans-pinyin.

use pinyin::ToPinyin;

/// The length of a [`sound`] vector: 14 consonants, a weight, 6 vowels, 2 nasals and 4 tones.
pub const SOUND_SIZE: usize = 27;

const CONSONANTS: &str = "bkstʂfɕʐjnwlmx";
const WEIGHT: usize = 14;
const VOWELS_AND_NASALS: &str = "aeuoiynŋ";
const FIRST_VOWEL: usize = 15;
const FIRST_TONE: usize = 23;

/// Each pinyin initial, its IPA letters, and whether it is aspirated. Longer spellings come first.
#[rustfmt::skip]
const INITIALS: [(&str, &str, bool); 23] = [
    ("zh", "tʂ", false), ("ch", "tʂ", true), ("sh", "ʂ", false), ("r", "ʐ", false),
    ("z", "ts", false), ("c", "ts", true), ("s", "s", false),
    ("j", "tɕ", false), ("q", "tɕ", true), ("x", "ɕ", false),
    ("b", "b", false), ("p", "b", true), ("m", "m", false), ("f", "f", false),
    ("d", "t", false), ("t", "t", true), ("n", "n", false), ("l", "l", false),
    ("g", "k", false), ("k", "k", true), ("h", "x", false),
    ("y", "j", false), ("w", "w", false),
];

/// A reading in pinyin's spelling, taken apart.
#[derive(Clone, Copy)]
pub(super) struct Syllable {
    initial: &'static str,
    rhyme: &'static str,
    /// From 0 to 3; the neutral tone is `None`.
    tone: Option<usize>,
}

impl Syllable {
    /// The character's most common reading.
    pub(super) fn of(c: char) -> Option<Self> {
        let reading = c.to_pinyin()?.with_tone_num_end();
        let letters = reading.trim_end_matches(['1', '2', '3', '4']);
        let tone = reading.as_bytes().get(letters.len()).map(|digit| usize::from(digit - b'1'));
        let initial = INITIALS
            .iter()
            .map(|row| row.0)
            .find(|initial| letters.starts_with(initial))
            .unwrap_or("");
        Some(Self { initial, rhyme: &letters[initial.len()..], tone })
    }

    /// How readily one is typed for the other, from 0 to 1. Pinyin keyboards ignore tones, and many speakers
    /// merge z with zh, n with l, or -n with -ng.
    pub(super) fn likeness(&self, other: &Self) -> f32 {
        let merged_initial = |syllable: &Self| match syllable.initial {
            "zh" | "ch" | "sh" => &syllable.initial[..1],
            "n" | "r" => "l",
            "f" => "h",
            initial => initial,
        };
        let merged_rhyme = |syllable: &Self| syllable.rhyme.trim_end_matches('g');
        match (self.initial == other.initial, self.rhyme == other.rhyme) {
            (true, true) if self.tone == other.tone => 1.0,
            (true, true) => 0.5,
            (true, false) if merged_rhyme(self) == merged_rhyme(other) => 0.15,
            (false, true) if merged_initial(self) == merged_initial(other) => 0.15,
            (false, true) if self.consonants().0 == other.consonants().0 => 0.05,
            _ => 0.0,
        }
    }

    /// The initial's IPA letters, and whether it is aspirated.
    fn consonants(&self) -> (&'static str, bool) {
        INITIALS.iter().find(|row| row.0 == self.initial).map_or(("", false), |row| (row.1, row.2))
    }

    /// The final as it is spoken, without pinyin's abbreviations: `y` is ü.
    fn spoken_rhyme(&self) -> impl Iterator<Item = char> {
        let palatal = matches!(self.initial, "j" | "q" | "x" | "y");
        let rhyme = match self.rhyme {
            "iu" => "iou",
            "ui" => "uei",
            "un" if !palatal => "uen",
            "ao" => "au",
            "iao" => "iau",
            "ong" => "ung",
            "iong" => "yng",
            rhyme => rhyme,
        };
        let u_is_front = palatal && self.rhyme.starts_with('u');
        let (vowels, velar) =
            rhyme.strip_suffix("ng").map_or((rhyme, None), |vowels| (vowels, Some('ŋ')));
        let letters = vowels.chars().map(move |letter| match letter {
            'ü' => 'y',
            'u' if u_is_front => 'y',
            'ê' => 'e',
            'm' => 'n',
            letter => letter,
        });
        letters.chain(velar)
    }
}

/// A character's initial, final and tone, such that near sounds are near vectors; zeros where it has no reading.
pub fn sound(c: char) -> [f32; SOUND_SIZE] {
    let mut vector = [0.0; SOUND_SIZE];
    let Some(syllable) = Syllable::of(c) else { return vector };
    let (consonants, aspirated) = syllable.consonants();
    let place = |alphabet: &str, letter| alphabet.chars().position(|known| known == letter);
    // The r of "er" is the one consonant that can follow a vowel.
    let consonants = consonants.chars().chain((syllable.rhyme == "er").then_some('ʐ'));
    let initial = consonants
        .filter_map(|letter| place(CONSONANTS, letter))
        .chain(aspirated.then_some(WEIGHT));
    let rhyme = syllable
        .spoken_rhyme()
        .filter_map(|letter| Some(FIRST_VOWEL + place(VOWELS_AND_NASALS, letter)?));
    initial
        .chain(rhyme)
        .chain(syllable.tone.map(|tone| FIRST_TONE + tone))
        .for_each(|index| vector[index] += 1.0);
    vector
}

#[cfg(test)]
mod tests {
    use super::*;

    fn differences(a: char, b: char) -> Vec<usize> {
        (0..SOUND_SIZE).filter(|&index| sound(a)[index] != sound(b)[index]).collect()
    }

    #[test]
    fn aspiration_is_one_number() {
        for (a, b) in
            [('草', '早'), ('怕', '爸'), ('兔', '度'), ('苦', '古'), ('吃', '知'), ('七', '机')]
        {
            assert_eq!(differences(a, b), [WEIGHT], "{a} {b}");
        }
    }

    #[test]
    fn vectors_follow_speech_rather_than_spelling() {
        let ones = |c| differences(c, '?');
        assert_eq!(ones('状'), [3, 4, 15, 17, 22, 26]); // tʂ ua ŋ, fourth tone
        assert_eq!(ones('军'), [3, 6, 20, 21, 23]); // tɕ y n, first tone
        assert_eq!(ones('轮'), [11, 16, 17, 21, 24]); // l ue n, second tone
        assert_eq!(ones('的'), [3, 16]);
        assert_eq!(sound('力'), sound('立'));
        assert_ne!(sound('绿'), sound('路'));
        assert_ne!(sound('二'), sound('饿'));
    }

    #[test]
    fn every_known_syllable_has_a_vector_that_uses_all_its_letters() {
        let mut known = 0;
        for (c, syllable) in ('\0'..'\u{40000}').filter_map(|c| Some((c, Syllable::of(c)?))) {
            assert!(sound(c)[..FIRST_TONE].contains(&1.0), "{c}");
            let placed = syllable.spoken_rhyme().all(|letter| VOWELS_AND_NASALS.contains(letter));
            assert!(placed || syllable.rhyme == "er", "{c} {}", syllable.rhyme);
            known += 1;
        }
        assert!(known > 40_000);
    }

    #[test]
    fn characters_without_a_reading_are_zeros() {
        assert_eq!(['a', '3', '。', '😀'].map(sound), [[0.0; SOUND_SIZE]; 4]);
    }
}
