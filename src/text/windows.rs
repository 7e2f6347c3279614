//! Cutting a text that is longer than the model can read at once.

use std::ops::Range;

use crate::{Document, Span};

/// A stretch of a text to tag.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Window {
    /// The characters that the model reads.
    pub range: Range<usize>,
    /// The entities to keep are those that start here. These ranges tile the text.
    pub keep: Range<usize>,
}

/// Overlapping windows of at most `width` characters; none for an empty text.
///
/// An entity of up to a quarter of `width`, or 64 characters if that is less, lies whole in the window that keeps it.
pub fn windows(chars: &[char], width: usize) -> impl Iterator<Item = Window> {
    let width = width.max(1);
    let (behind, ahead) = ((width / 8).min(16), (width / 4).min(64));
    let mut kept = 0;
    std::iter::from_fn(move || {
        let from = kept;
        let start = from - behind.min(from);
        let end = if chars.len() - start <= width {
            kept = chars.len();
            kept
        } else {
            let limit = start + width - ahead;
            kept = best_cut(chars, from, limit, |_| true).unwrap_or(limit);
            kept + ahead
        };
        (from < kept).then_some(Window { range: start..end, keep: from..kept })
    })
}

/// A document in consecutive pieces of at most `width` characters, none of which cuts an entity.
///
/// An entity longer than `width` is left out with its text, and with a warning.
pub fn training_windows(document: &Document, width: usize) -> Vec<Document> {
    let chars: Vec<char> = document.text.chars().collect();
    let mut spans: Vec<&Span> =
        document.spans.iter().filter(|span| span.end <= chars.len()).collect();
    spans.sort();
    let mut may_cut = vec![true; chars.len() + 1];
    spans
        .iter()
        .flat_map(|span| span.start + 1..span.end)
        .for_each(|inside| may_cut[inside] = false);

    let mut spans = spans.into_iter().peekable();
    let mut pieces = Vec::new();
    let mut start = 0;
    while start < chars.len() {
        let fits = chars.len() - start <= width;
        let cut = if fits {
            Some(chars.len())
        } else {
            best_cut(&chars, start, start + width, |at| may_cut[at])
        };
        let end =
            cut.or_else(|| (start + 1..chars.len()).find(|&at| may_cut[at])).unwrap_or(chars.len());
        let inside = std::iter::from_fn(|| spans.next_if(|span| span.start < end));
        let inside = inside
            .map(|span| Span::new(span.start - start, span.end - start, &span.label))
            .collect();
        if cut.is_some() {
            pieces.push(Document { text: chars[start..end].iter().collect(), spans: inside });
        } else {
            log::warn!(
                "an entity of {} characters is longer than the window of {width}: not trained on",
                end - start
            );
        }
        start = end;
    }
    pieces
}

/// Where to end a piece in `start + 1..=limit`: in the second half after a sentence, else after a clause,
/// else as late as is allowed.
fn best_cut(
    chars: &[char],
    start: usize,
    limit: usize,
    allowed: impl Fn(usize) -> bool,
) -> Option<usize> {
    let cuts_after = |after: usize| (after + 1..=limit).rev().filter(|&at| allowed(at));
    let after_mark =
        |marks: &str| cuts_after(start.midpoint(limit)).find(|&at| marks.contains(chars[at - 1]));
    after_mark("。！？!?\n").or_else(|| after_mark("；;，,、")).or_else(|| cuts_after(start).next())
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    fn random_text(rng: &mut StdRng) -> Vec<char> {
        let alphabet: Vec<char> = "。，小球从斜面顶端由静止释放😀 abcdefg".chars().collect();
        (0..rng.random_range(0..200)).map(|_| *alphabet.choose(rng).unwrap()).collect()
    }

    #[test]
    fn kept_ranges_tile_the_text_with_room_for_an_entity_across_each_edge() {
        let mut rng = StdRng::seed_from_u64(1);
        for width in (1..60).cycle().take(600) {
            let chars = random_text(&mut rng);
            let mut covered = 0;
            for Window { range, keep } in windows(&chars, width) {
                assert!(keep.start == covered && !keep.is_empty() && range.start <= keep.start);
                assert!(range.len() <= width && range.end == chars.len().min(keep.end + width / 4));
                covered = keep.end;
            }
            assert_eq!(covered, chars.len());
        }
    }

    #[test]
    fn a_text_that_fits_is_one_window() {
        assert_eq!(
            windows(&['。'; 8], 8).collect::<Vec<_>>(),
            [Window { range: 0..8, keep: 0..8 }]
        );
        assert_eq!(windows(&['。'; 8], usize::MAX).count(), 1);
    }

    #[test]
    fn cuts_prefer_the_end_of_a_sentence() {
        let text = "小球从顶端滑下。然后，它在水平面上运动";
        assert_eq!(windows(&text.chars().collect::<Vec<_>>(), 16).next().unwrap().keep, 0..8);
        let pieces = training_windows(&Document { text: text.into(), spans: vec![] }, 12);
        assert_eq!(pieces[0].text, "小球从顶端滑下。");
    }

    #[test]
    fn a_long_text_needs_few_windows() {
        assert!(windows(&vec!['力'; 1_000_000], 510).count() < 1_000_000 / 400);
    }

    #[test]
    fn training_windows_keep_every_character_and_entity() {
        let mut rng = StdRng::seed_from_u64(2);
        for width in (5..40).cycle().take(300) {
            let chars = random_text(&mut rng);
            let starts = (0..chars.len().saturating_sub(5)).step_by(5);
            let spans = starts
                .map(|start| Span::new(start, start + rng.random_range(1..=5), "X"))
                .collect();
            let document = Document { text: chars.iter().collect(), spans };
            let mut joined = Document::default();
            for piece in training_windows(&document, width) {
                let (offset, length) = (joined.text.chars().count(), piece.text.chars().count());
                assert!(
                    (1..=width).contains(&length)
                        && piece.spans.iter().all(|span| span.end <= length)
                );
                joined.spans.extend(
                    piece.spans.iter().map(|s| Span::new(s.start + offset, s.end + offset, "X")),
                );
                joined.text += &piece.text;
            }
            assert_eq!(joined, document);
        }
    }

    #[test]
    fn an_entity_longer_than_the_window_is_left_out_whole() {
        let spans = vec![Span::new(1, 8, "STA"), Span::new(9, 11, "OBJ")];
        let pieces =
            training_windows(&Document { text: "做匀加速直线运动的小球".into(), spans }, 4);
        let last = Document { text: "的小球".into(), spans: vec![Span::new(1, 3, "OBJ")] };
        assert_eq!(pieces, [Document { text: "做".into(), spans: vec![] }, last]);
    }
}
