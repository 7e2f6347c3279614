//! Seeded random tests. `HANSPAN_FUZZ_ROUNDS` makes them run longer.

use clap::ValueEnum;
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus as Random, seq::IndexedRandom};

use super::{tests::SAMPLES, *};
use crate::{
    Span,
    corpus::{Lines, Splits, check, without_overlaps},
};

const AWKWARD: &str =
    " \t\r\n\0\u{2}\u{85}\u{a0}\u{2028}\u{3000}\u{feff}\u{301}😀{}[]\"\\n#=-OB01京";
const PIECES: &[&str] =
    &["-1", "1e99", "18446744073709551615", "null", "[]", "{}", "\\ud800", "B-", "\t", "\n", ";"];
const BRAT: &str = "T1\tPER 0 2\t张三\nT2\tLOC 2 3;5 7\t在 北京\nR1\tIn Arg1:T1 Arg2:T2\n";

fn rounds() -> impl Iterator<Item = (u64, Random)> {
    let count = std::env::var("HANSPAN_FUZZ_ROUNDS").map_or(500, |count| count.parse().unwrap());
    (0..count).map(|seed| (seed, Random::seed_from_u64(seed)))
}

fn arbitrary_document(random: &mut Random) -> Document {
    let awkward: Vec<char> = AWKWARD.chars().collect();
    let length = random.random_range(1..8usize);
    let character = |_| match random.random_bool(0.7) {
        true => *awkward.choose(random).unwrap(),
        false => random.random::<char>(),
    };
    let text = (0..length).map(character).collect();
    let mut spans = Vec::new();
    for _ in 0..random.random_range(0..4) {
        let start = random.random_range(0..length);
        let label = ["O", "B-X", "a = O", "人名", "two words", "😀\"\\"].choose(random).unwrap();
        spans.push(Span::new(start, random.random_range(start..length) + 1, *label));
    }
    spans.sort();
    spans.dedup();
    Document { text, spans }
}

#[test]
fn formats_round_trip_or_refuse_overlaps() {
    for (seed, mut random) in rounds() {
        let original: Vec<_> =
            (0..random.random_range(1..4)).map(|_| arbitrary_document(&mut random)).collect();
        let flat: Vec<_> = original.iter().map(|document| without_overlaps(document).0).collect();
        for &target in Target::value_variants() {
            let (mut bytes, mut expected) = (Vec::new(), &original);
            if let Err(error) = write(&mut bytes, &original, target) {
                assert!(flat != original && bytes.is_empty(), "seed {seed}: {error}");
                write(&mut bytes, &flat, target).unwrap();
                expected = &flat;
            }
            let file = Lines::new(std::io::Cursor::new(bytes), Path::new("f"), Encoding::default());
            let text = file.into_text().unwrap();
            let read = parse(&text, Path::new("f"), None).map_err(|error| error.to_string());
            assert_eq!(read.as_ref(), Ok(expected), "seed {seed}: {text:?}");
        }
    }
}

fn mutate(sample: &str, random: &mut Random) -> String {
    let mut chars: Vec<char> = sample.chars().collect();
    let awkward: Vec<char> = AWKWARD.chars().collect();
    for _ in 0..random.random_range(1..4) {
        let start = random.random_range(0..=chars.len());
        let end = chars.len().min(start + [0, 1, 1, 4, 30].choose(random).unwrap());
        let replacement: Vec<char> = match random.random_range(0..6) {
            0 => Vec::new(),
            1 => chars[start..end].repeat(2),
            2 => PIECES.choose(random).unwrap().chars().collect(),
            3 => vec![*awkward.choose(random).unwrap()],
            4 => vec![random.random_range('0'..='9')],
            _ => {
                let other = SAMPLES.choose(random).unwrap().chars();
                other.skip(random.random_range(0..80)).take(20).collect()
            }
        };
        chars.splice(start..end, replacement);
    }
    chars.into_iter().collect()
}

#[test]
fn a_damaged_file_gives_sound_documents_or_an_error() {
    let mut train = Vec::new();
    for (seed, mut random) in rounds() {
        let text = mutate(SAMPLES.choose(&mut random).unwrap(), &mut random);
        let forced = Format::value_variants().choose(&mut random).copied();
        let mut reading = Reading::default();
        brat::parse("张三在\r\n北京".into(), &mutate(BRAT, &mut random), &mut reading).ok();
        let read = [None, forced].map(|format| parse(&text, Path::new("f"), format));
        for document in read.into_iter().flatten().flatten().chain(reading.documents) {
            let length = document.text.chars().count();
            let is_sound = |span: &Span| span.start < span.end && span.end <= length;
            assert!(document.spans.iter().all(is_sound), "seed {seed}: {text:?}");
            assert!(document.spans.is_sorted(), "seed {seed}: {text:?}");
            train.push(document);
        }
        if train.len() > 100 {
            let splits = Splits { train: std::mem::take(&mut train), ..Splits::default() };
            assert!(check(&splits).to_string().starts_with(' '));
        }
    }
}

#[test]
fn damaged_bytes_read_alike_whole_and_line_by_line() {
    for (seed, mut random) in rounds() {
        let mut bytes = SAMPLES.choose(&mut random).unwrap().as_bytes().to_vec();
        let at = random.random_range(0..bytes.len());
        bytes[at] = random.random();
        let name = ["utf-8", "gb18030", "big5", "utf-16"].choose(&mut random).unwrap();
        let open = || {
            Lines::new(std::io::Cursor::new(bytes.clone()), Path::new("f"), name.parse().unwrap())
        };
        let streamed: Result<Vec<_>> = open().map(|line| Ok(line?.1)).collect();
        let whole = open().into_text().map(|text| {
            text.split_terminator('\n').map(|line| line.trim_end_matches('\r').to_owned()).collect()
        });
        let shown = |error: Error| error.to_string();
        assert_eq!(streamed.map_err(shown), whole.map_err(shown), "seed {seed}");
    }
}
