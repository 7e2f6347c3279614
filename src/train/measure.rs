//! What is measured on dev once training is over: the temperature, and the F1 that int8 loses.

use burn::prelude::*;
use hanspan_kernels::Precision;

use crate::{
    Document, Result, Span, corpus,
    device::{PrecisionChoice, Processor},
    model::{Batch, Pass},
    score::Counts,
    store::Model,
    text::training_windows,
};

/// Enough dev text for both measurements, and little enough to take seconds.
const SAMPLE_CHARACTERS: usize = 50_000;
/// With fewer right or fewer wrong entities than this, a fitted temperature would be noise.
const FEWEST_OF_EACH: usize = 10;

/// Puts both measurements in the model's card.
pub(super) fn measure(model: &mut Model, dev: &[Document], processor: &Processor) -> Result<()> {
    let sample = sample(dev, model.config.window);
    let exact = processor.run(|| {
        let exact = Emissions::new(model, &sample, processor, Precision::F32)?;
        Ok::<_, crate::Error>((exact.f1(), best_temperature(|heat| exact.verdicts(heat))))
    });
    let (f1, temperature) = exact??;
    let cpu = Processor::cpu(PrecisionChoice::default());
    let int8 =
        cpu.run(|| Emissions::new(model, &sample, &cpu, Precision::Int8).map(|int8| int8.f1()));
    model.card.int8_f1_loss = Some(f1 - int8??);
    model.card.temperature = temperature;
    Ok(())
}

/// Puts only the temperature in the card, for a model that nobody will run in int8.
pub(super) fn calibrate(model: &mut Model, dev: &[Document], processor: &Processor) -> Result<()> {
    let (sample, precision) = (sample(dev, model.config.window), processor.training_precision()?);
    let temperature = processor.run(|| {
        Emissions::new(model, &sample, processor, precision)
            .map(|emissions| best_temperature(|heat| emissions.verdicts(heat)))
    });
    model.card.temperature = temperature??;
    Ok(())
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
    let (right, wrong): (Vec<_>, Vec<_>) = verdicts(1.0).into_iter().partition(|&(_, right)| right);
    if right.len().min(wrong.len()) < FEWEST_OF_EACH {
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

#[cfg(test)]
mod tests {
    use super::*;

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
