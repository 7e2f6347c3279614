//! The marks that web pages and PDF files leave on a text.

use std::sync::LazyLock;

use rand::prelude::*;
use regex::{Captures, Regex};

use super::{
    pick,
    pieces::{DELIMITER, Pieces, crosses_formula_edge},
};

/// Full- and half-width forms. The ASCII full stop is missing because it is also the decimal point.
const WIDTHS: [(&str, &str); 6] =
    [("，", ","), ("；", ";"), ("：", ":"), ("？", "?"), ("（", "("), ("）", ")")];

static PLACES: LazyLock<Regex> = LazyLock::new(|| {
    let markers = r"(?<option>[A-Za-z]*[A-D])[.．]|[(（](?<item>[1-9])[)）]";
    Regex::new(&format!(
        r"(?<delimiter>{DELIMITER})|&#?[0-9a-z]+;|{markers}|[，,；;：:？?（(）)。\p{{Han}}]"
    ))
    .unwrap()
});

/// One source's habits. In the templates `@` is the letter or number.
struct Style {
    line_break: &'static str,
    space: &'static str,
    half_width: bool,
    full_stop: &'static str,
    option: &'static str,
    item: &'static str,
    /// How often a space follows punctuation, or a line break follows a sentence.
    looseness: f64,
}

/// Changes the text between entities, outside formulas.
pub(super) fn disturb(pieces: &mut Pieces, rng: &mut StdRng) {
    let style = Style {
        line_break: pick(rng, &["\n", "\n", "\r\n", "\n\n", "<br>", "<br/>", "<br />", " ", ""]),
        space: pick(rng, &[" ", " ", " ", "  ", "&nbsp;", "\u{a0}", "\u{3000}"]),
        half_width: rng.random_bool(0.4),
        full_stop: pick(rng, &["。", "。", "．", "."]),
        option: pick(rng, &["@．", "@.", "@. ", "@、", "(@)", "（@）"]),
        item: pick(rng, &["(@)", "（@）", "(@) ", "@)"]),
        looseness: pick(rng, &[0.05, 0.3, 0.8]),
    };
    let mut in_formula = false;
    for (index, gap) in pieces.gaps.iter_mut().enumerate() {
        let mut disturbed = PLACES
            .replace_all(gap, |place: &Captures| {
                in_formula ^= place.name("delimiter").is_some();
                if in_formula { place[0].to_owned() } else { style.rewrite(place, rng) }
            })
            .into_owned();
        if let Some((entity, _)) = pieces.entities.get(index) {
            if !in_formula && rng.random_bool(style.looseness / 10.0) {
                disturbed += style.space;
            }
            in_formula ^= crosses_formula_edge(entity);
        }
        *gap = disturbed;
    }
}

impl Style {
    fn rewrite(&self, place: &Captures, rng: &mut StdRng) -> String {
        let option = place
            .name("option")
            .filter(|letters| letters.len() == 1)
            .map(|letter| (self.option, letter));
        if let Some((template, marker)) =
            option.or(place.name("item").map(|number| (self.item, number)))
        {
            return self.line_break.to_owned() + &template.replace('@', marker.as_str());
        }
        let (text, filler, chance) = match WIDTHS
            .iter()
            .find(|forms| [forms.0, forms.1].contains(&&place[0]))
        {
            Some(&(full, half)) => {
                (if self.half_width { half } else { full }, self.space, self.looseness / 2.0)
            }
            None if &place[0] == "。" => (self.full_stop, self.line_break, self.looseness),
            None => (&place[0], pick(rng, &[self.space, self.line_break]), self.looseness / 40.0),
        };
        [text, if rng.random_bool(chance) { filler } else { "" }].concat()
    }
}

#[cfg(test)]
mod tests {
    use super::{super::pieces::marked, *};

    #[test]
    fn every_kind_of_noise_appears_but_never_in_an_entity_or_a_formula() {
        let document = marked(
            "〔OBJ甲，乙〕满足$f(1),x=〔DIS2.5m〕,y$，效率0.8。(1)求解；A．〔MUL2:1〕 B.不变",
        );
        let mut seen = String::new();
        for seed in 0..100 {
            let mut pieces = Pieces::split(&document).unwrap();
            disturb(&mut pieces, &mut StdRng::seed_from_u64(seed));
            let disturbed = pieces.join();
            assert_eq!(
                Pieces::split(&disturbed).unwrap().entities,
                Pieces::split(&document).unwrap().entities
            );
            assert!(disturbed.text.contains("$f(1),x=2.5m,y$") && disturbed.text.contains("0.8"));
            seen += &disturbed.text;
        }
        for noise in ["\n", "<br>", "&nbsp;", "\u{3000}", "$,", "0.8．", "（1）", "A、", "(B)"]
        {
            assert!(seen.contains(noise), "{noise:?}");
        }
    }
}
