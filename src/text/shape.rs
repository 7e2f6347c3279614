//! How a character is written: its radicals (MMIEE-BERT) and its Five-Stroke code (MFE-NER).

use std::sync::LazyLock;

use rustc_hash::FxHashMap;

/// How many values [`radicals`] takes, counting 0.
pub const RADICALS: usize = 3166;

/// How many values [`components`] takes, counting 0.
pub const COMPONENTS: usize = 3179;

/// A line for each character: itself, its head, its tail, its Wubi code and any inner components.
static TABLE: &str = include_str!("../../datasets/characters.tsv");

/// The length of a [`glyph`] vector: the Wubi keys `a` to `y`.
pub const GLYPH_SIZE: usize = 25;

/// What the table knows of one character.
#[derive(Clone, Copy, Default)]
struct Shape {
    /// The head and tail radicals.
    parts: [Option<char>; 2],
    radicals: [u32; 2],
    wubi: &'static str,
}

static SHAPES: LazyLock<FxHashMap<char, Shape>> = LazyLock::new(|| {
    let mut ids = FxHashMap::default();
    let mut id = |radical| {
        let next = ids.len() as u32 + 1;
        *ids.entry(radical).or_insert(next)
    };
    let rows = TABLE.lines().filter_map(|line| {
        let mut fields = line.split('\t');
        let mut next = || fields.next()?.chars().next();
        let (character, parts) = (next()?, [next(), next()]);
        Some((
            character,
            Shape {
                parts,
                radicals: parts.map(|part| part.map_or(0, &mut id)),
                wubi: fields.next()?,
            },
        ))
    });
    rows.collect()
});

static DECOMPOSITIONS: LazyLock<FxHashMap<char, Vec<u32>>> = LazyLock::new(|| {
    let mut ids = FxHashMap::default();
    let mut id = |part| {
        let next = ids.len() as u32 + 1;
        *ids.entry(part).or_insert(next)
    };
    let rows = TABLE.lines().filter_map(|line| {
        let mut fields = line.split('\t');
        let [character, head, tail, _, inner] = [(); 5].map(|()| fields.next().unwrap_or(""));
        let parts = if head == character { [head, "", ""] } else { [head, inner, tail] };
        let parts: Vec<u32> = parts.into_iter().flat_map(str::chars).map(&mut id).collect();
        (!parts.is_empty()).then_some((character.chars().next()?, parts))
    });
    rows.collect()
});

impl Shape {
    fn of(c: char) -> Self {
        SHAPES.get(&c).copied().unwrap_or_default()
    }

    fn glyph(&self) -> [f32; GLYPH_SIZE] {
        let mut keys = [0.0; GLYPH_SIZE];
        self.wubi.bytes().for_each(|key| keys[usize::from(key - b'a')] += 1.0);
        keys
    }
}

/// Whether the two share a component, or one is part of the other, and their codes differ by a key at most.
pub(super) fn look_alike(a: char, b: char) -> bool {
    let (first, second) = (Shape::of(a), Shape::of(b));
    let mut components = first.parts.into_iter().flatten().chain([a]);
    components.any(|part| part == b || second.parts.contains(&Some(part)))
        && first.glyph().iter().zip(second.glyph()).map(|(a, b)| (a - b).abs()).sum::<f32>() <= 2.0
}

/// The ids of a character's head and tail radicals; 0 where it has none. They are part of the saved-model format.
pub fn radicals(c: char) -> [u32; 2] {
    Shape::of(c).radicals
}

/// The ids of all of a character's components, in order; a lone 0 where it has none. They are part of the saved-model format.
pub fn components(c: char) -> &'static [u32] {
    DECOMPOSITIONS.get(&c).map_or(&[0], Vec::as_slice)
}

/// The sum of the one-hot vectors of a character's Wubi code; zeros where it has none.
pub fn glyph(c: char) -> [f32; GLYPH_SIZE] {
    Shape::of(c).glyph()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn radicals_are_the_first_and_last_components() {
        assert_eq!(Shape::of('度').parts, [Some('广'), Some('又')]);
        assert_eq!(radicals('速')[0], radicals('运')[0]);
        assert_eq!(radicals('动')[1], radicals('加')[0]);
        assert_eq!(radicals('马')[0], radicals('妈')[1]);
        assert_eq!(['m', '，', '😀'].map(radicals), [[0, 0]; 3]);
    }

    #[test]
    fn components_include_the_inner_ones() {
        assert_eq!(['度', '林', '马', 'm'].map(|c| components(c).len()), [3, 2, 1, 1]);
        assert_eq!(components('度')[2], components('双')[0]);
        assert_eq!(DECOMPOSITIONS.values().flatten().max(), Some(&(COMPONENTS as u32 - 1)));
    }

    #[test]
    fn radical_ids_are_those_of_saved_models() {
        let ids = ('\0'..=char::MAX).filter(|c| SHAPES.contains_key(c)).flat_map(radicals);
        let (largest, digest) = ids.fold((0, 0u64), |(largest, digest), id| {
            (id.max(largest), digest.wrapping_mul(1_000_003).wrapping_add(id.into()))
        });
        assert_eq!((largest as usize + 1, digest), (RADICALS, 14_896_131_981_590_430_135));
    }

    #[test]
    fn characters_with_a_common_component_are_near_in_glyph() {
        let distance =
            |a, b| glyph(a).iter().zip(glyph(b)).map(|(a, b)| (a - b).powi(2)).sum::<f32>();
        assert!(distance('浦', '傅') < distance('浦', '桥'));
    }

    #[test]
    fn glyph_counts_the_keys_of_the_full_code() {
        assert_eq!(glyph('人')[usize::from(b'w' - b'a')], 4.0);
        assert_eq!(glyph('w'), [0.0; GLYPH_SIZE]);
        assert!(('一'..='龥').all(|c| (1.0..=4.0).contains(&glyph(c).iter().sum::<f32>())));
    }
}
