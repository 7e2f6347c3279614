//! Agreement with PyTorch.

use burn::module::{ModuleVisitor, Param};

use super::*;
use crate::{Span, model::Wanted, store::TensorFile};

/// Each parameter's gradient, if it has one.
pub(super) fn gradients(model: &Model, loss: Tensor<1>) -> Vec<Option<Vec<f32>>> {
    struct Reader(burn::tensor::Gradients, Vec<Option<Vec<f32>>>);
    impl ModuleVisitor for Reader {
        fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
            self.1.push(param.val().grad(&self.0).map(|gradient| host_values(gradient).unwrap()));
        }
    }
    let mut reader = Reader(loss.backward(), Vec::new());
    model.network.visit(&mut reader);
    reader.1
}

fn assert_matches(file: &str, settings: &str) {
    let expected = TensorFile::open(&fixture(file)).unwrap();
    let imported = model(settings);
    let source = |wanted: &Wanted| {
        Ok(wanted.answer(match wanted.path.starts_with("bert.") || wanted.path == "characters" {
            true => weights(&imported, wanted.path),
            false => expected.read(wanted.path, wanted.shape)?,
        }))
    };
    let model = imported.design().build(&source, &Device::flex().autodiff(), None).unwrap();
    let check = |name: &str, found: &[f32]| {
        assert_close(
            name,
            found,
            &expected.read(name, expected.shape(name).unwrap()).unwrap(),
            2e-5,
        );
    };

    check("emissions", &emissions(&model, &documents()));
    check(
        "emissions",
        &emissions(&model.rebuilt(&Device::flex(), Some(Precision::F32)).unwrap(), &documents()),
    );
    let loss = model.network.loss(&batch(&model, &documents()), Pass::inference(Precision::F32));
    check("loss", &host_values(loss.clone()).unwrap());
    let parameters = model.network.parameters();
    assert_eq!(
        parameters.len(),
        expected.names().iter().filter(|name| name.starts_with("gradient.")).count()
    );
    for (parameter, gradient) in parameters.iter().zip(gradients(&model, loss)) {
        check(&format!("gradient.{}", parameter.path), &gradient.unwrap());
    }
}

#[test]
fn mmiee_bert_has_the_emissions_loss_and_gradients_of_its_equations() {
    assert_matches("adapter.safetensors", "");
}

#[test]
fn concatenation_of_placed_words_and_glyphs_has_those_of_its_equations() {
    let settings = "fusion.kind = 'concatenation'\nfeatures = { radical = false, glyph = true, word_positions = true }";
    assert_matches("concatenation.safetensors", settings);
}

#[test]
#[ignore = "needs the folder that scripts/bert_reference.py writes, in HANSPAN_BERT_REFERENCE"]
fn real_bert_has_the_hidden_states_of_transformers() {
    let folder = PathBuf::from(std::env::var_os("HANSPAN_BERT_REFERENCE").unwrap());
    let reference = TensorFile::open(&folder.join("hidden.safetensors")).unwrap();
    let expected = reference.read("hidden", reference.shape("hidden").unwrap()).unwrap();
    let document = |text: &str| Document { text: text.into(), spans: vec![Span::new(0, 1, "X")] };
    let documents: Vec<_> = reference.note().unwrap().lines().map(document).collect();
    for format in ["safetensors", "pytorch"] {
        let mut config: ModelConfig =
            toml::from_str("features = { lexicon = false, radical = false }").unwrap();
        config.backbone.checkpoint = folder.join(format).display().to_string();
        let model = Model::create(&config, &documents, 0, &Device::flex()).unwrap();
        let batch = batch(&model, &documents);
        let hidden = model.network.fuse(
            model.network.embed(&batch),
            &batch,
            Pass::inference(Precision::F32),
        );
        let largest = assert_close(format, &host_values(hidden).unwrap(), &expected, 1e-4);
        println!("{format}: the largest difference is {largest:e}");
    }
}
