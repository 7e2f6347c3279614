//! The teacher's part in making a step: which texts it labels, and how they vary.

use std::sync::Arc;

use hanspan_kernels::Precision;
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

use super::{Distillation, Lesson};
use crate::{
    Document, Result, corpus,
    device::Processor,
    model::{Example, Featurizer, Network, Pass},
    store::Model,
    text::{self, Changes, Recombiner, training_windows},
};

/// A Han character that BERT lacks, so that it reads as `[UNK]`.
const MASK: char = '\u{2a6a5}';

pub(in crate::train) struct Tutor {
    featurizer: Arc<Featurizer>,
    /// One for each device, packed at that precision.
    networks: Vec<(Arc<Network>, Precision)>,
    settings: Distillation,
    recombiner: Recombiner,
}

impl Tutor {
    pub fn new(
        teacher: Model,
        processors: &[Processor],
        settings: Distillation,
        train: &[Document],
    ) -> Result<Self> {
        let pack = |processor: &Processor| {
            let precision = processor.inference_precision(teacher.card.int8_holds())?;
            let packed =
                processor.run(|| teacher.rebuilt(processor.device(), Some(precision)))??;
            Ok((Arc::new(packed.network), precision))
        };
        let networks = processors.iter().map(pack).collect::<Result<_>>()?;
        let cut = |it| training_windows(&corpus::without_overlaps(it).0, teacher.config.window);
        let recombiner = Recombiner::new(train.iter().flat_map(cut).collect());
        Ok(Self { featurizer: teacher.featurizer, networks, settings, recombiner })
    }

    /// The student's examples from one window, each with the teacher's if the teacher labels it.
    /// `augment` varies a text further, and cuts it to fit.
    pub fn examples(
        &self,
        window: &Document,
        is_labelled: bool,
        seed: u64,
        student: &Featurizer,
        augment: impl Fn(&Document) -> Vec<Document>,
    ) -> Vec<(Example, Option<Example>)> {
        let Distillation { gold, entities, numbers, splices, words, masks, .. } = self.settings;
        let rng = &mut Xoshiro256PlusPlus::seed_from_u64(seed);
        let is_taught = !(is_labelled && rng.random_bool(gold));
        // Some texts stay close to the corpus, and some stray far.
        let boldness = 2.0 * rng.random::<f64>();
        let [entity, word] = [entities, words].map(|mean| (boldness * mean).min(1.0));
        let faithful = Changes { entity, number: numbers, ..Changes::default() };
        let changes =
            if is_taught { Changes { splice: splices, word, ..faithful } } else { faithful };
        let pieces = augment(&self.recombiner.apply(window, changes, rng.random()));
        let examples = |mut piece: Document| {
            piece.spans.retain(|_| !is_taught);
            let for_teacher = is_taught.then(|| self.featurizer.example(&piece));
            let hide = |c| if text::is_han(c) && rng.random_bool(masks) { MASK } else { c };
            piece.text = piece.text.chars().map(hide).collect();
            (student.example(&piece), for_teacher)
        };
        pieces.into_iter().map(examples).collect()
    }

    /// The lesson for a device's batch that starts with these texts, if there are any.
    pub fn lesson(&self, device: usize, examples: &[&Example]) -> Option<Lesson> {
        let (network, precision) = &self.networks[device];
        (!examples.is_empty()).then(|| Lesson {
            teacher: network.clone(),
            pass: Pass::inference(*precision),
            batch: Arc::new(self.featurizer.batch(examples)),
            temperature: self.settings.temperature as f32,
        })
    }
}
