use rand::prelude::*;

use super::*;
use crate::store::tests::model;

fn tagger(model: &Model, precision: Precision) -> Tagger {
    Tagger::packed(model, &Processor::cpu(Default::default()), precision).unwrap()
}

/// Texts of up to four windows.
fn texts() -> Vec<String> {
    let alphabet: Vec<char> = "小球做匀加速直线运动。Ｍ2😀\u{301}\0 \u{3000}\n".chars().collect();
    let mut random = StdRng::seed_from_u64(1);
    (0..50)
        .map(|length| (0..length).map(|_| alphabet.choose(&mut random).unwrap()).collect())
        .collect()
}

fn spans(found: &[Vec<Entity>]) -> Vec<Vec<Span>> {
    found.iter().map(|entities| entities.iter().map(Span::from).collect()).collect()
}

#[test]
fn entities_are_ordered_slices_of_the_text_without_white_edges() {
    let texts = texts();
    let found = tagger(&model(""), Precision::F32).tag_all(&texts).unwrap();
    assert!(found.iter().flatten().any(|entity| entity.start > 32));
    for (text, entities) in texts.iter().zip(found) {
        assert!(entities.windows(2).all(|pair| pair[0].end <= pair[1].start));
        for Entity { start, end, text: found, score, .. } in entities {
            assert_eq!(found, text.chars().take(end).skip(start).collect::<String>());
            assert!(!found.is_empty() && found == found.trim() && score > 0.0 && score <= 1.0);
        }
    }
}

#[test]
fn a_text_alone_gives_exactly_what_it_gives_among_others() {
    for precision in [Precision::F32, Precision::Int8] {
        let (tagger, texts) = (tagger(&model(""), precision), texts());
        let alone: Vec<_> = texts.iter().map(|text| tagger.tag(text).unwrap()).collect();
        assert_eq!(alone, tagger.tag_all(&texts).unwrap(), "{precision}");
    }
}

#[test]
fn blank_texts_have_no_entities() {
    let tagger = tagger(&model(""), Precision::F32);
    assert_eq!(tagger.tag_all(&["", " \n", &"\u{3000}".repeat(100)]).unwrap(), vec![Vec::new(); 3]);
    assert!(tagger.tag_all(&[""; 0]).unwrap().is_empty());
}

#[test]
fn temperature_changes_scores_but_not_entities() {
    let mut model = model("");
    let plain = tagger(&model, Precision::F32).tag_all(&texts()).unwrap();
    model.card.temperature = 0.25;
    let sharp = tagger(&model, Precision::F32).tag_all(&texts()).unwrap();
    assert_eq!(spans(&sharp), spans(&plain));
    let total =
        |found: &[Vec<Entity>]| found.iter().flatten().map(|entity| entity.score).sum::<f32>();
    assert!(total(&sharp) > 1.1 * total(&plain));
}

#[test]
fn entities_under_the_cards_least_score_are_left_out() {
    let mut model = model("");
    let mut all = tagger(&model, Precision::F32).tag_all(&texts()).unwrap().concat();
    let mut scores: Vec<f32> = all.iter().map(|entity| entity.score).collect();
    scores.sort_by(f32::total_cmp);
    let median = scores[scores.len() / 2];
    model.card.min_score = median.into();
    all.retain(|entity| entity.score >= median);
    assert!(all.len() < scores.len());
    assert_eq!(tagger(&model, Precision::F32).tag_all(&texts()).unwrap().concat(), all);
}

#[test]
fn several_devices_give_what_one_does() {
    let model = model("");
    let engines = (0..3).flat_map(|_| tagger(&model, Precision::F32).engines).collect();
    let several = Tagger { engines, dictionary: None };
    assert_eq!(
        several.tag_all(&texts()).unwrap(),
        tagger(&model, Precision::F32).tag_all(&texts()).unwrap()
    );
}

#[test]
fn a_tagger_can_be_shared_between_threads() {
    let tagger = tagger(&model(""), Precision::F32);
    let elsewhere =
        std::thread::scope(|scope| scope.spawn(|| tagger.tag("小球运动")).join().unwrap());
    assert_eq!(elsewhere.unwrap(), tagger.tag("小球运动").unwrap());
}
