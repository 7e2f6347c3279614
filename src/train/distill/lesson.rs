//! The cross-entropy between the teacher's and the student's distributions over whole tag paths.
//!
//! It is the student's log partition, less the score that the student gives the teacher's expected
//! counts of tags and transitions. The gradient of a CRF's loss is just those counts, less the
//! counts of the loss's own path. So for any one path, the cross-entropy is the student's ordinary
//! loss less the product of its scores with the teacher's gradient, and nothing is read back.

use std::sync::Arc;

use burn::{
    module::{ModuleVisitor, Param},
    prelude::*,
    tensor::Gradients,
};
use hanspan_kernels::{Lookup, lookup, sum_columns};

use crate::model::{Batch, Network, Pass};

/// What the teacher needs in order to score the first texts of a student's batch.
#[derive(Clone, Debug)]
pub(crate) struct Lesson {
    pub teacher: Arc<Network>,
    pub pass: Pass,
    /// Those texts, with the same tags as in the student's batch.
    pub batch: Arc<Batch>,
    pub temperature: f32,
}

impl Lesson {
    /// The mean over `batch` of the cross-entropy for the teacher's texts, and of the negative
    /// log-likelihood for the rest: `[1]`.
    pub fn loss(&self, student: &Network, batch: &Batch, pass: Pass) -> Tensor<1> {
        let (of_emissions, of_transitions) = self.teachers_gradients();
        let (taught, rows) = (self.batch.characters.rows() as u32, batch.characters.rows() as u32);
        let offsets = (0..=rows).map(|row| row.min(taught)).collect();
        let of_emissions = lookup(of_emissions, &Lookup::grouped((0..taught).collect(), offsets));

        // Divides the taught rows by the temperature, but not their gradient, which would then
        // count for less than that of the labels.
        let cut = |row| if row < taught { 1.0 - self.temperature.recip() } else { 0.0 };
        let cuts = TensorData::new((0..rows).map(cut).collect::<Vec<f32>>(), [rows as usize, 1]);
        let cuts = Tensor::<2>::from_data(cuts, &of_emissions.device());
        let emissions = student.emissions(batch, pass);
        let emissions = emissions.clone() - (emissions.without_autodiff() * cuts).autodiff();

        let dot = |scores: Tensor<2>, counts: Tensor<2>| {
            let rows = scores.dims()[0];
            sum_columns(sum_columns(scores * counts.autodiff()).reshape([1, rows])).reshape([1])
        };
        let expected = dot(emissions.clone(), of_emissions)
            + dot(transitions(&student.crf, None), of_transitions);
        let share = self.batch.characters.count() as f64 / batch.characters.count() as f64;
        student.crf.loss(emissions, batch, 1.0) - expected * share
    }

    /// Of its mean loss, for its emissions and its transitions.
    fn teachers_gradients(&self) -> (Tensor<2>, Tensor<2>) {
        let emissions = self.teacher.emissions(&self.batch, self.pass) / self.temperature;
        let (emissions, crf) =
            (emissions.autodiff().require_grad(), self.teacher.crf.clone().train());
        let gradients = crf.loss(emissions.clone(), &self.batch, 1.0).backward();
        let of_emissions = emissions.grad(&gradients).expect("the loss depends on the emissions");
        (of_emissions, transitions(&crf, Some(&gradients)))
    }
}

/// A CRF's only parameter, or its gradient.
fn transitions(crf: &impl Module, gradients: Option<&Gradients>) -> Tensor<2> {
    struct Finder<'a>(Option<&'a Gradients>, Option<Tensor<2>>);
    impl ModuleVisitor for Finder<'_> {
        fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
            let side = param.val().dims()[0];
            let tensor = self.0.map_or(Some(param.val()), |gradients| param.val().grad(gradients));
            self.1 = tensor.map(|tensor| tensor.reshape([side, side]));
        }
    }
    let mut finder = Finder(gradients, None);
    crf.visit(&mut finder);
    finder.1.expect("a CRF has transitions, and its loss depends on them")
}

#[cfg(test)]
mod tests {
    use hanspan_kernels::Precision;

    use super::*;
    use crate::{Config, Document, Span, store::Model};

    fn model(seed: u64) -> Model {
        let mut config = Config::default();
        config.set("model.backbone", "{ kind = 'static', start = 'random', size = 4 }").unwrap();
        config.set("model.features", "{ lexicon = false, radical = false }").unwrap();
        config.set("model.encoder.kind", "none").unwrap();
        let train = [Document { text: "甲乙丙".into(), spans: vec![Span::new(0, 1, "X")] }];
        Model::create(&config.model, &train, seed, &Device::flex()).unwrap()
    }

    fn batch(model: &Model, texts: &[(&str, &[(usize, usize)])]) -> Batch {
        let example = |&(text, spans): &(&str, &[(usize, usize)])| {
            let spans = spans.iter().map(|&(start, end)| Span::new(start, end, "X")).collect();
            model.featurizer.example(&Document { text: text.into(), spans })
        };
        model.featurizer.batch(&texts.iter().map(example).collect::<Vec<_>>())
    }

    fn lesson(teacher: &Model, temperature: f32) -> Lesson {
        Lesson {
            teacher: Arc::new(teacher.network.clone()),
            pass: Pass::inference(Precision::F32),
            batch: Arc::new(batch(teacher, &[("甲乙", &[])])),
            temperature,
        }
    }

    #[test]
    fn the_loss_is_the_cross_entropy_over_every_path() {
        let (teacher, student, pass) = (model(1), model(2), Pass::inference(Precision::F32));
        let surprise = |model: &Model, text, heat: f32| {
            let batch = batch(model, &[text]);
            let emissions = model.network.emissions(&batch, pass) / heat;
            model.network.crf.loss(emissions, &batch, 1.0).into_scalar::<f64>()
        };
        let paths: [&[_]; 5] = [&[], &[(0, 1)], &[(1, 2)], &[(0, 2)], &[(0, 1), (1, 2)]];
        let term = |path| {
            (-surprise(&teacher, ("甲乙", path), 2.0)).exp()
                * surprise(&student, ("甲乙", path), 2.0)
        };
        let labelled = ("丙甲乙", &[(1, 3)][..]);
        let expected =
            (paths.map(term).iter().sum::<f64>() + surprise(&student, labelled, 1.0)) / 2.0;

        let both = batch(&student, &[("甲乙", &[]), labelled]);
        let loss = lesson(&teacher, 2.0).loss(&student.network.clone().train(), &both, pass);
        let loss = loss.into_scalar::<f64>();
        assert!((loss - expected).abs() < 1e-4, "{loss} against {expected}");
    }

    #[test]
    fn a_student_has_something_to_learn_unless_it_equals_its_teacher() {
        let slope = |seed| {
            let lesson = lesson(&model(1), 2.0);
            let student = model(seed).network.train();
            let gradients = lesson.loss(&student, &lesson.batch, lesson.pass).backward();
            transitions(&student.crf, Some(&gradients)).abs().sum().into_scalar::<f64>()
        };
        assert!(slope(1) < 1e-5 && slope(2) > 0.05, "{} and {}", slope(1), slope(2));
    }
}
