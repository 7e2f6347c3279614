//! Model folders, whole and damaged.

use rand::prelude::*;

use super::*;
use crate::{
    Span, Tagger,
    device::{Hardware, PrecisionChoice},
    model::Wanted,
    score::Counts,
    store::{DataRecord, Epoch, Files, Float, Saved, Summary, copy_in_f16},
};

fn saved() -> (Model, TempDir) {
    let (mut model, folder) = (model(""), tempfile::tempdir().unwrap());
    let mut counts = Counts::default();
    counts.add(&[Span::new(0, 1, "地 名")], &[]);
    model.card.scores.insert("dev".into(), counts.scores());
    model.card.data.insert("train".into(), DataRecord::of(&documents()));
    model.card.history.push(Epoch { epoch: 1, loss: 2.5, ..Epoch::default() });
    model.card.training.insert("epochs".into(), 1.into());
    model.save(folder.path(), Float::F32).unwrap();
    (model, folder)
}

fn open(folder: &TempDir) -> crate::Result<Model> {
    Model::open(folder.path(), &Device::flex())
}

fn tagger(folder: &TempDir) -> crate::Result<Tagger> {
    Tagger::open_with(
        folder,
        &Hardware { device: "cpu".parse().unwrap(), precision: PrecisionChoice::default() },
    )
}

#[test]
fn the_card_reads_back_and_can_be_replaced_alone() {
    let (mut model, folder) = saved();
    let summary = Summary::read(folder.path()).unwrap();
    assert_eq!((&summary.card, summary.parameters), (&model.card, model.network.num_params()));
    model.card.temperature = 1.5;
    model.card.save(folder.path()).unwrap();
    assert_eq!(open(&folder).unwrap().card, model.card);
}

#[test]
fn auto_precision_leaves_int8_when_the_card_says_it_costs_too_much() {
    let (mut model, folder) = saved();
    model.card.int8_f1_loss = Some(0.0021);
    model.card.save(folder.path()).unwrap();
    assert_ne!(tagger(&folder).unwrap().precision(), Precision::Int8);
}

#[test]
fn half_precision_weights_load_from_embedded_bytes() {
    let ((model, original), folder) = (saved(), tempfile::tempdir().unwrap());
    copy_in_f16(original.path(), folder.path()).unwrap();
    assert_refused(copy_in_f16(folder.path(), original.path()), "already holds a model");
    let file = |entry: std::io::Result<fs::DirEntry>| {
        let entry = entry.unwrap();
        (
            &*entry.file_name().into_string().unwrap().leak(),
            &*fs::read(entry.path()).unwrap().leak(),
        )
    };
    let files = fs::read_dir(folder.path()).unwrap().map(file).collect::<Vec<_>>().leak();
    let opened = Saved::open(Files::Embedded(files)).unwrap().load(&Device::flex(), None).unwrap();
    assert_close("f16", &emissions(&opened, &documents()), &emissions(&model, &documents()), 2e-3);
}

#[test]
fn diverged_weights_never_replace_a_good_model() {
    let (model, folder) = saved();
    let nan = |wanted: &Wanted| Ok(wanted.answer(wanted.draw(0)).mul_scalar(f32::NAN));
    let diverged = model.design().build(&nan, &Device::flex(), None).unwrap();
    assert_refused(diverged.save(folder.path(), Float::F32), "not finite");
    assert_eq!(emissions(&open(&folder).unwrap(), &documents()), emissions(&model, &documents()));
}

#[test]
fn files_that_disagree_are_refused_with_the_cause() {
    let (_, original) = saved();
    for (file, old, new, cause) in [
        ("config.toml", "format = 1", "format = 2\nnew = 0", "format 2"),
        ("config.toml", "window", "widow", "config.toml:5: unknown field `widow`"),
        ("config.toml", "radical = true", "radical = false", "no place for tensor"),
        ("config.toml", "glyph = false", "glyph = true", "\"adapter.spelling.weight\" is missing"),
        ("vocabulary.txt", "球\n", "", "\"characters\" has shape"),
        ("labels.json", "\"MAS\",", "", "\"output.weight\" has shape"),
        ("card.toml", "temperature = 1.0", "temperature = 0.0", "temperature is 0"),
        ("card.toml", "min_score = 0.0", "min_score = 50.0", "min_score is 50"),
    ] {
        let folder = copy_of(original.path());
        let path = folder.path().join(file);
        fs::write(&path, fs::read_to_string(&path).unwrap().replace(old, new)).unwrap();
        assert_refused(open(&folder), cause);
    }
    assert_refused(Model::open(&fixture("bert"), &Device::flex()), "goes to `train --bert`");
}

#[test]
fn text_files_resaved_on_windows_give_the_same_model() {
    let (model, folder) = saved();
    for file in ["config.toml", "card.toml", "vocabulary.txt", "lexicon.txt", "labels.json"] {
        let path = folder.path().join(file);
        fs::write(
            &path,
            format!("\u{feff}{}", fs::read_to_string(&path).unwrap().replace('\n', "\r\n")),
        )
        .unwrap();
    }
    assert_eq!(emissions(&open(&folder).unwrap(), &documents()), emissions(&model, &documents()));
}

/// Set `HANSPAN_FUZZ_ROUNDS` to a number of rounds for a longer search.
#[test]
fn a_damaged_folder_is_refused_or_works_but_never_panics() {
    let rounds: u64 =
        std::env::var("HANSPAN_FUZZ_ROUNDS").map_or(300, |rounds| rounds.parse().unwrap());
    let (_, folder) = saved();
    let mut paths: Vec<_> =
        fs::read_dir(folder.path()).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    let mut refused = 0;
    for round in 0..rounds {
        let mut random = StdRng::seed_from_u64(round);
        let path = paths.choose(&mut random).unwrap();
        let original = fs::read(path).unwrap();
        fs::write(path, mutated(original.clone(), &mut random)).unwrap();
        if let Err(error) =
            tagger(&folder).and_then(|tagger| tagger.tag("小球做匀加速直线运动，车的质量为 2M"))
        {
            // Device work reports its panics as errors of this kind.
            assert_ne!(error.kind(), crate::ErrorKind::Device, "round {round}: {error}");
            refused += 1;
        }
        fs::write(path, original).unwrap();
    }
    assert!(refused > rounds / 3, "only {refused} were refused");
}

fn mutated(mut bytes: Vec<u8>, random: &mut StdRng) -> Vec<u8> {
    const NUMBERS: [&str; 7] = ["0", "1", "7", "-1", "99999", "18446744073709551615", "nan"];
    // Half of the changes go near the start, where the weights have their header.
    let reach = if random.random() { bytes.len() } else { bytes.len().min(6000) };
    let at = random.random_range(0..reach);
    let digit = (at..bytes.len()).find(|&index| bytes[index].is_ascii_digit()).unwrap_or(at);
    match random.random_range(0..5) {
        0 => bytes[at] = random.random(),
        1 => bytes.truncate(at),
        2 => drop(bytes.drain(at..bytes.len().min(at + random.random_range(1..40)))),
        3 => bytes[digit] = random.random_range(b'0'..=b'9'),
        _ => drop(bytes.splice(digit..=digit, NUMBERS.choose(random).unwrap().bytes())),
    }
    bytes
}
