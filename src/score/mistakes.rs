//! Sorting the differences between gold and predicted spans into kinds.

use std::collections::{BTreeMap, BTreeSet};

use crate::Span;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// Gold and predicted spans overlap, but their edges differ.
    Boundary,
    /// The edges are right and the label is wrong.
    Type,
    Missed,
    Spurious,
}

/// Gold and predicted spans that disagree about one stretch of a text.
#[derive(Debug, Default)]
pub(crate) struct Mistake<'a> {
    pub gold: Vec<&'a Span>,
    pub predicted: Vec<&'a Span>,
}

/// What stands on one side of a cell in the confusion matrix.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Side<'a> {
    Label(&'a str),
    /// A span that overlaps, with other edges.
    Shifted,
    Nothing,
}

/// Counts by gold and predicted side. A label's row sums to its gold spans, its column to its predicted.
#[derive(Debug, Default)]
pub(crate) struct Confusion<'a>(BTreeMap<(Side<'a>, Side<'a>), usize>);

impl<'a> Mistake<'a> {
    pub fn kind(&self) -> Kind {
        match (&self.gold[..], &self.predicted[..]) {
            (_, []) => Kind::Missed,
            ([], _) => Kind::Spurious,
            ([gold], [predicted]) if edges(gold) == edges(predicted) => Kind::Type,
            _ => Kind::Boundary,
        }
    }

    /// The start and end of the stretch.
    pub fn edges(&self) -> (usize, usize) {
        let spans = self.gold.iter().chain(&self.predicted);
        spans.fold((usize::MAX, 0), |(start, end), span| (start.min(span.start), end.max(span.end)))
    }

    /// Every mistake in one text, in order of position. Each wrong span is in exactly one.
    fn all(gold: &BTreeSet<&'a Span>, predicted: &BTreeSet<&'a Span>) -> Vec<Self> {
        let gold_only = gold.difference(predicted).map(|&span| (span, true));
        let predicted_only = predicted.difference(gold).map(|&span| (span, false));
        let mut wrong: Vec<_> = gold_only.chain(predicted_only).collect();
        wrong.sort_by_key(|&(span, _)| edges(span));

        // Runs of spans that overlap, directly or through one another.
        let (mut runs, mut reach) = (Vec::<Self>::new(), 0);
        for (span, is_gold) in wrong {
            let mut run = runs.pop_if(|_| span.start < reach).unwrap_or_default();
            if is_gold { &mut run.gold } else { &mut run.predicted }.push(span);
            runs.push(run);
            reach = reach.max(span.end);
        }
        runs
    }
}

impl<'a> Confusion<'a> {
    /// Counts one text, and returns its mistakes.
    pub fn add(&mut self, gold: &'a [Span], predicted: &'a [Span]) -> Vec<Mistake<'a>> {
        let (gold, predicted) = (BTreeSet::from_iter(gold), BTreeSet::from_iter(predicted));
        let mut count = |gold, predicted| *self.0.entry((gold, predicted)).or_default() += 1;
        let label = |span: &&'a Span| Side::Label(&span.label);
        gold.intersection(&predicted).for_each(|span| count(label(span), label(span)));
        let mistakes = Mistake::all(&gold, &predicted);
        for mistake in &mistakes {
            let other = match mistake.kind() {
                Kind::Type => {
                    count(label(&mistake.gold[0]), label(&mistake.predicted[0]));
                    continue;
                }
                Kind::Boundary => Side::Shifted,
                Kind::Missed | Kind::Spurious => Side::Nothing,
            };
            mistake.gold.iter().for_each(|span| count(label(span), other));
            mistake.predicted.iter().for_each(|span| count(other, label(span)));
        }
        mistakes
    }

    pub fn count(&self, gold: Side<'a>, predicted: Side<'a>) -> usize {
        self.0.get(&(gold, predicted)).copied().unwrap_or(0)
    }
}

fn edges(span: &Span) -> (usize, usize) {
    (span.start, span.end)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_wrong_span_falls_under_one_kind() {
        let spans = |list: &[(usize, usize, &str)]| -> Vec<Span> {
            list.iter().map(|&(start, end, label)| Span::new(start, end, label)).collect()
        };
        let gold = spans(&[(0, 2, "A"), (2, 4, "A"), (4, 8, "A"), (8, 9, "B")]);
        let predicted = spans(&[(0, 2, "A"), (2, 4, "B"), (4, 6, "A"), (6, 8, "B"), (9, 10, "B")]);
        let mut confusion = Confusion::default();
        let found: Vec<_> =
            confusion.add(&gold, &predicted).iter().map(|it| (it.kind(), it.edges())).collect();
        use Kind::*;
        assert_eq!(
            found,
            [(Type, (2, 4)), (Boundary, (4, 8)), (Missed, (8, 9)), (Spurious, (9, 10))]
        );

        let sides = [Side::Label("A"), Side::Label("B"), Side::Shifted, Side::Nothing];
        let matrix = sides.map(|gold| sides.map(|predicted| confusion.count(gold, predicted)));
        assert_eq!(matrix, [[1, 1, 1, 0], [0, 0, 0, 1], [1, 1, 0, 0], [0, 1, 0, 0]]);
    }
}
