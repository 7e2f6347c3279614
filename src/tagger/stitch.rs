//! One text's entities from those of its overlapping windows.

use super::{Entity, Source};
use crate::{Span, text::Window};

/// Joins what each window found: spans within the window, and their scores. Windows come in order.
///
/// Where two windows disagree the earlier wins, since it saw the entity's start. If its edge cut
/// the entity short, the later one supplies the rest.
pub(super) fn stitch(
    characters: &[char],
    windows: impl Iterator<Item = (Window, Vec<(Span, f32)>)>,
) -> Vec<Entity> {
    let mut joined: Vec<(Span, f32)> = Vec::new();
    let mut last_was_cut = false;
    for (Window { range, keep }, found) in windows {
        for (span, score) in found {
            let span =
                Span { start: range.start + span.start, end: range.start + span.end, ..span };
            if span.end <= keep.start || span.start >= keep.end {
                continue;
            }
            let is_cut = span.end == range.end;
            match joined.last_mut().filter(|(last, _)| span.start < last.end) {
                None => joined.push((span, score)),
                Some((last, last_score))
                    if last_was_cut && last.label == span.label && span.end > last.end =>
                {
                    (last.end, *last_score) = (span.end, last_score.min(score));
                }
                Some(_) => continue,
            }
            last_was_cut = is_cut;
        }
    }
    joined.into_iter().filter_map(|(span, score)| trimmed(characters, span, score)).collect()
}

/// The entity without white space at its edges, if anything is left.
fn trimmed(characters: &[char], span: Span, score: f32) -> Option<Entity> {
    let inside = &characters[span.start..span.end];
    let start = span.start + inside.iter().position(|c| !c.is_whitespace())?;
    let end = span.start + inside.iter().rposition(|c| !c.is_whitespace())? + 1;
    let text = characters[start..end].iter().collect();
    Some(Entity { start, end, label: span.label, text, score, source: Source::Model })
}

#[cfg(test)]
mod tests {
    use super::*;

    type Found = &'static [(usize, usize, &'static str)];

    /// Two windows, 0..8 and 3..12, that hand over at 5. Spans are given as offsets into the whole
    /// text.
    fn stitched(text: &str, first: Found, second: Found) -> Vec<String> {
        let windows = [
            (Window { range: 0..8, keep: 0..5 }, first),
            (Window { range: 3..12, keep: 5..12 }, second),
        ];
        let windows = windows.into_iter().map(|(window, found)| {
            let offset = window.range.start;
            (
                window,
                found
                    .iter()
                    .map(|&(start, end, label)| {
                        (Span::new(start - offset, end - offset, label), 1.0)
                    })
                    .collect(),
            )
        });
        let entities = stitch(&text.chars().collect::<Vec<_>>(), windows);
        entities
            .iter()
            .map(|entity| format!("{} {} {}", entity.start, entity.text, entity.label))
            .collect()
    }

    const TEXT: &str = "abcdefghijkl";

    #[test]
    fn an_entity_that_both_windows_see_is_given_once() {
        assert_eq!(
            stitched(TEXT, &[(4, 6, "X"), (6, 7, "Y")], &[(4, 6, "X"), (6, 7, "Y")]),
            ["4 ef X", "6 g Y"]
        );
    }

    #[test]
    fn the_window_that_saw_the_start_wins() {
        assert_eq!(
            stitched(TEXT, &[(1, 6, "X")], &[(3, 7, "X"), (7, 9, "Y")]),
            ["1 bcdef X", "7 hi Y"]
        );
    }

    #[test]
    fn an_entity_longer_than_the_overlap_is_joined() {
        assert_eq!(stitched(TEXT, &[(1, 8, "X")], &[(3, 11, "X")]), ["1 bcdefghijk X"]);
        assert_eq!(stitched(TEXT, &[(1, 8, "X")], &[(3, 11, "Y")]), ["1 bcdefgh X"]);
    }

    #[test]
    fn an_entity_is_not_lost_when_each_window_leaves_it_to_the_other() {
        assert_eq!(stitched(TEXT, &[(5, 7, "X")], &[(4, 7, "X")]), ["4 efg X"]);
    }

    #[test]
    fn white_space_never_edges_an_entity() {
        assert_eq!(stitched(" a b\n\u{3000} hijkl", &[(0, 5, "X")], &[(5, 7, "X")]), ["1 a b X"]);
    }
}
