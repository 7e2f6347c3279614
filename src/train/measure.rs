//! What is measured on dev once training is over: what scores mean, and the F1 that int8 loses.

use burn::prelude::*;
use hanspan_kernels::Precision;

use super::Training;
use crate::{
    Document, Result, Span, corpus,
    device::{PrecisionChoice, Processor},
    model::{Batch, Pass},
    score::Counts,
    store::{Card, Model},
    text::training_windows,
};

/// Enough dev text for the measurements, and little enough to take seconds.
const SAMPLE_CHARACTERS: usize = 50_000;
/// With fewer right or fewer wrong entities than this, a fit would be noise.
const FEWEST_OF_EACH: usize = 10;

/// Puts every measurement in the model's card.
pub(super) fn measure(
    model: &mut Model,
    dev: &[Document],
    settings: &Training,
    processor: &Processor,
) -> Result<()> {
    let sample = sample(dev, model.config.window);
    let f1 = processor.run(|| {
        let exact = Emissions::new(model, &sample, processor, Precision::F32)?;
        exact.calibrate(&mut model.card, settings);
        Ok::<_, crate::Error>(exact.f1())
    })??;
    let cpu = Processor::cpu(PrecisionChoice::default());
    let int8 =
        cpu.run(|| Emissions::new(model, &sample, &cpu, Precision::Int8).map(|int8| int8.f1()));
    model.card.int8_f1_loss = Some(f1 - int8??);
    Ok(())
}

/// Only calibrates the scores, for a model that nobody will run in int8.
pub(super) fn calibrate(
    model: &mut Model,
    dev: &[Document],
    settings: &Training,
    processor: &Processor,
) -> Result<()> {
    let (sample, precision) = (sample(dev, model.config.window), processor.training_precision()?);
    processor.run(|| {
        Emissions::new(model, &sample, processor, precision)
            .map(|emissions| emissions.calibrate(&mut model.card, settings))
    })?
}

/// Windows from all over `dev`, since a file is often in order of topic.
fn sample(dev: &[Document], width: usize) -> Vec<Document> {
    let cut = |document| training_windows(&corpus::without_overlaps(document).0, width);
    let windows: Vec<Document> = dev.iter().flat_map(cut).collect();
    let characters: usize = windows.iter().map(|window| window.text.chars().count()).sum();
    let kept = |windows: usize| windows * SAMPLE_CHARACTERS / characters;
    let numbered = windows.into_iter().enumerate();
    numbered
        .filter(|&(index, _)| index == 0 || kept(index + 1) > kept(index))
        .map(|(_, window)| window)
        .collect()
}

/// The network's output for some texts, to be decoded at any temperature.
struct Emissions<'a> {
    model: Model,
    batches: Vec<(&'a [Document], Batch, Tensor<2>)>,
}

impl<'a> Emissions<'a> {
    fn new(
        model: &Model,
        texts: &'a [Document],
        processor: &Processor,
        precision: Precision,
    ) -> Result<Self> {
        let model = model.rebuilt(processor.device(), Some(precision))?;
        let emit = |texts: &'a [Document]| {
            let examples: Vec<_> =
                texts.iter().map(|text| model.featurizer.example(text)).collect();
            let batch = model.featurizer.batch(&examples);
            let emissions = model.network.emissions(&batch, Pass::inference(precision));
            (texts, batch, emissions)
        };
        let size = processor.batch_tokens() / model.featurizer.load_of(model.config.window);
        let batches = texts.chunks(size.max(1)).map(emit).collect();
        Ok(Self { model, batches })
    }

    /// Shows each text with its predicted spans and their probabilities.
    fn decode(&self, temperature: f64, mut visit: impl FnMut(&Document, &[Span], Vec<f32>)) {
        for (texts, batch, emissions) in &self.batches {
            let paths = self.model.network.crf.decode(emissions.clone(), batch, temperature as f32);
            for (text, rows) in texts.iter().zip(batch.characters.ranges()) {
                let spans = self.model.featurizer.tags.decode(&paths.tags()[rows.clone()]);
                let score =
                    |span: &Span| paths.probability(rows.start + span.start..rows.start + span.end);
                visit(text, &spans, spans.iter().map(score).collect());
            }
        }
    }

    fn f1(&self) -> f64 {
        let mut counts = Counts::default();
        self.decode(1.0, |text, spans, _| counts.add(&text.spans, spans));
        counts.scores().micro.f1
    }

    fn calibrate(&self, card: &mut Card, settings: &Training) {
        card.temperature = best_temperature(|heat| self.verdicts(heat));
        if settings.drop_unlikely {
            let texts = self.batches.iter().flat_map(|(texts, ..)| *texts);
            let gold = texts.map(|text| text.spans.len()).sum();
            card.min_score = min_score(&self.verdicts(card.temperature), gold);
        }
    }

    /// Each predicted entity's probability, and whether it is right.
    fn verdicts(&self, temperature: f64) -> Vec<(f32, bool)> {
        let mut verdicts = Vec::new();
        self.decode(temperature, |text, spans, scores| {
            verdicts
                .extend(scores.into_iter().zip(spans.iter().map(|span| text.spans.contains(span))));
        });
        verdicts
    }
}

/// The temperature, from 0.5 to 8, at which the scores best foretell which entities are right.
fn best_temperature(verdicts: impl Fn(f64) -> Vec<(f32, bool)>) -> f64 {
    if are_too_few(&verdicts(1.0)) {
        return 1.0;
    }
    let surprise = |(score, is_right): (f32, bool)| {
        -f64::from(if is_right { score } else { 1.0 - score }).max(1e-6).ln()
    };
    let temperatures = (-8..=24).map(|eighths| (f64::from(eighths) / 8.0).exp2());
    let tried =
        temperatures.map(|heat| (heat, verdicts(heat).into_iter().map(surprise).sum::<f64>()));
    tried.min_by(|a, b| a.1.total_cmp(&b.1)).map_or(1.0, |(heat, _)| heat)
}

/// An entity raises F1 only if its chance of being right is over half of F1 (Lipton et al., 2014).
/// Gives that bound if it helps on these verdicts, and otherwise 0.
fn min_score(verdicts: &[(f32, bool)], gold: usize) -> f64 {
    let f1 = |least: f64| {
        let kept = verdicts.iter().filter(|&&(score, _)| f64::from(score) >= least);
        2.0 * kept.clone().filter(|&&(_, right)| right).count() as f64
            / (kept.count() + gold) as f64
    };
    let bound = f1(0.0) / 2.0;
    if !are_too_few(verdicts) && f1(bound) > f1(0.0) { bound } else { 0.0 }
}

fn are_too_few(verdicts: &[(f32, bool)]) -> bool {
    let right = verdicts.iter().filter(|&&(_, right)| right).count();
    right.min(verdicts.len() - right) < FEWEST_OF_EACH
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unlikely_entities_are_dropped_only_if_that_helps() {
        let verdicts = |scores: [f32; 2], wrong: usize| {
            [vec![(scores[0], true); 80], vec![(scores[1], false); wrong]].concat()
        };
        assert_eq!(min_score(&verdicts([0.9, 0.3], 20), 100), 0.4);
        assert_eq!(min_score(&verdicts([0.3, 0.9], 20), 100), 0.0, "it would drop right ones");
        assert_eq!(min_score(&verdicts([0.9, 0.3], 5), 100), 0.0, "too few to judge by");
    }

    #[test]
    fn an_overconfident_model_is_cooled_to_its_true_accuracy() {
        // The odds are 81 to 1 at temperature 1, but only 9 to 1 in truth.
        let verdicts = |count: usize, heat: f64| {
            let score = 1.0 / (1.0 + 81_f64.powf(-1.0 / heat));
            (0..count).map(|index| (score as f32, index % 10 > 0)).collect()
        };
        assert_eq!(best_temperature(|heat| verdicts(200, heat)), 2.0);
        assert_eq!(best_temperature(|heat| verdicts(20, heat)), 1.0, "too few to judge by");
    }

    #[test]
    fn a_large_dev_set_is_sampled_evenly() {
        let document = |index: usize| Document { text: format!("{index:0100}"), spans: Vec::new() };
        let dev: Vec<Document> = (0..2000).map(document).collect();
        let taken = sample(&dev, 200);
        assert_eq!((taken.len(), taken.last()), (501, dev.last()));
        assert_eq!(sample(&dev[..300], 200), dev[..300]);
    }
}
