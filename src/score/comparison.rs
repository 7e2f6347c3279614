//! Gold documents beside the predictions for them.

use super::{Counts, Scores};
use crate::{Document, Error, Result, Span};

/// Labelled documents, and the spans predicted for each.
#[derive(Clone, Debug)]
pub struct Comparison<'a> {
    gold: &'a [Document],
    predicted: Vec<Vec<Span>>,
}

impl<'a> Comparison<'a> {
    /// Pairs each of `gold` with the next of `predicted`. Documents left over have no predictions.
    pub fn new(gold: &'a [Document], mut predicted: Vec<Vec<Span>>) -> Self {
        predicted.resize(gold.len(), Vec::new());
        Self { gold, predicted }
    }

    /// Pairs `gold` with predictions for the same texts in the same order. Blank texts may be missing
    /// on either side, since `predict` answers a corpus file's blank lines too.
    pub fn aligned(gold: &'a [Document], predictions: Vec<Document>) -> Result<Self> {
        let has_text = |document: &Document| !document.text.trim().is_empty();
        let refuse = |problem: String| {
            let help = "predict the gold file's own texts, all of them and in their order";
            Err(Error::input(problem).with_help(help))
        };
        let mut predictions = predictions.into_iter().filter(has_text);
        let mut predicted = vec![Vec::new(); gold.len()];
        for (index, document) in gold.iter().enumerate().filter(|(_, it)| has_text(it)) {
            let number = index + 1;
            let Some(Document { text, spans }) = predictions.next() else {
                return refuse(format!(
                    "the predictions end before text {number} of {}",
                    gold.len()
                ));
            };
            if text != document.text {
                let at =
                    text.chars().zip(document.text.chars()).take_while(|(a, b)| a == b).count();
                let [here, there] = [&text, &document.text]
                    .map(|it| String::from_iter(it.chars().skip(at).take(12)));
                return refuse(format!(
                    "text {number} differs from the gold file's at offset {at}: {here:?} against {there:?}"
                ));
            }
            predicted[index] = spans;
        }
        match predictions.count() {
            0 => Ok(Self { gold, predicted }),
            extra => {
                refuse(format!("the predictions have more texts than the gold file, by {extra}"))
            }
        }
    }

    /// Precision, recall and F1.
    pub fn scores(&self) -> Scores {
        let mut counts = Counts::default();
        self.pairs().for_each(|(document, predicted)| counts.add(&document.spans, predicted));
        counts.scores()
    }

    pub(crate) fn pairs(&self) -> impl Iterator<Item = (&Document, &[Span])> {
        self.gold.iter().zip(self.predicted.iter().map(Vec::as_slice))
    }
}
