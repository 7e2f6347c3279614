//! In these texts, `⟦VEL 72km/h⟧` marks an entity.

use rand::{RngExt, SeedableRng, rngs::StdRng};

use super::*;
use crate::{Span, corpus::Dataset, tagger::Source};

fn entity(chars: &[char], span: &Span) -> Entity {
    let text = chars[span.start..span.end].iter().collect();
    Entity {
        start: span.start,
        end: span.end,
        label: span.label.clone(),
        text,
        score: 1.0,
        source: Source::Model,
    }
}

fn analyse_spans(text: &str, spans: &[Span]) -> Analysis {
    let chars: Vec<char> = text.chars().collect();
    analyse(text, &spans.iter().map(|span| entity(&chars, span)).collect::<Vec<_>>())
}

fn read(marked: &str) -> Analysis {
    let (mut text, mut spans) = (String::new(), Vec::new());
    for (index, piece) in marked.split(['⟦', '⟧']).enumerate() {
        let (label, content) =
            if index % 2 == 1 { piece.split_once(' ').unwrap() } else { ("", piece) };
        let start = text.chars().count();
        text += content;
        spans.extend((index % 2 == 1).then(|| Span::new(start, text.chars().count(), label)));
    }
    analyse_spans(&text, &spans)
}

#[track_caller]
fn assert_si_values(cases: &[(&str, f64)]) {
    let is_wrong = |(marked, expected): &&(&str, f64)| {
        read(marked).quantities[0]
            .si_value
            .is_none_or(|value| (value - expected).abs() > expected.abs() * 1e-9)
    };
    assert_eq!(cases.iter().filter(is_wrong).collect::<Vec<_>>(), Vec::<&(&str, f64)>::new());
}

#[track_caller]
fn assert_no_values(cases: &[&str]) {
    let has_value =
        |marked: &&&str| read(marked).quantities.iter().any(|quantity| quantity.number.is_some());
    assert_eq!(cases.iter().filter(has_value).collect::<Vec<_>>(), Vec::<&&str>::new());
}

fn roles(marked: &str) -> String {
    let letter = |quantity: &Quantity| match quantity.role {
        Some(Role::Given) => 'g',
        Some(Role::Asked) => '?',
        Some(Role::Option) => quantity.option.unwrap(),
        None => '-',
    };
    read(marked).quantities.iter().map(letter).collect()
}

#[test]
fn a_given_speed_has_every_field() {
    let json = serde_json::to_value(&read("😀⟦OBJ 车⟧以v0=⟦VEL 72km/h⟧行驶").quantities).unwrap();
    let expected = serde_json::json!([{
        "start": 6, "end": 12, "label": "VEL", "text": "72km/h", "symbol": "v0",
        "number": 72.0, "unit": "km/h", "si_value": 20.0, "si_unit": "m/s", "role": "given",
    }]);
    assert_eq!(json, expected);
}

#[test]
fn plain_notation_is_read() {
    assert_si_values(&[
        ("⟦DIS 2.5×10³m⟧", 2500.0),
        ("⟦TIM 3*10^-11 s⟧", 3e-11),
        ("⟦DIS 1.2e3m⟧", 1200.0),
        ("⟦DIS 36,000公里⟧", 3.6e7),
        ("⟦DIS 1 600 km⟧", 1.6e6),
        ("⟦VEL ７．２ｋｍ／ｈ⟧", 2.0),
        ("a=⟦ACC －2 m/s2⟧，", -2.0),
        ("⟦ACC 9.8N/kg⟧", 9.8),
        ("⟦ACC 5m·s⁻²⟧", 5.0),
        ("⟦VEL 2√2 m/s⟧", 8f64.sqrt()),
        ("⟦TIM 1h30min⟧", 5400.0),
        ("sin⟦ANG 30°⟧=0.5", std::f64::consts::FRAC_PI_6),
        ("⟦ENE 2kW·h⟧", 7.2e6),
        ("⟦MUL 3∶4⟧", 0.75),
        ("⟦MUL 20%⟧", 0.2),
        ("⟦TIM 2⟧～4min内", 120.0),
        ("0-⟦TIM 2s⟧内", 2.0),
        ("t=⟦TIM 0⟧时", 0.0),
        ("μ=⟦FRC 0.2⟧ g=10m/s²", 0.2),
    ]);
}

#[test]
fn latex_and_html_are_read() {
    assert_si_values(&[
        (r"$⟦ACC 4\,\mathrm{m/s^2}⟧$", 4.0),
        (r"$$⟦ACC 10{m/}{{{s}}^{2}}⟧$$", 10.0),
        (r"$⟦VEL 3 \times 10^{8} \mathrm{~m} / \mathrm{s}⟧$", 3e8),
        (r"$⟦ACC 2$ m/s${}^2⟧$", 2.0),
        (r"$$⟦MAS 0{.5kg}⟧$$", 0.5),
        (r"$⟦FRC \dfrac{\sqrt3}{3}⟧$", 3f64.sqrt() / 3.0),
        (r"$⟦MUL \frac12⟧$", 0.5),
        (r"$⟦TIM \left( 1+\sqrt{4} \right){s}⟧$", 3.0),
        (r"$$⟦ANG 180{}^\circ⟧ $$", std::f64::consts::PI),
        (r"$⟦ANG \pi/2⟧$", std::f64::consts::FRAC_PI_2),
        (r"$⟦DIS 5\mu m⟧$", 5e-6),
        ("⟦MAS 10<sup>3</sup>kg⟧", 1000.0),
        ("⟦TIM 2&times;10<SUP>&minus;3</SUP>&nbsp;s⟧", 0.002),
    ]);
}

#[test]
fn chinese_notation_is_read() {
    assert_si_values(&[
        ("⟦VEL 二十米每秒⟧", 20.0),
        ("⟦VEL 每小时五十四千米⟧", 15.0),
        ("时速⟦VEL 36公里⟧", 10.0),
        ("⟦ACC 零点四米每二次方秒⟧", 0.4),
        ("⟦DIS 一点零八千米⟧", 1080.0),
        ("⟦DIS 一千零五米⟧", 1005.0),
        ("⟦FOR 两万五千牛⟧", 25000.0),
        ("⟦DIS 3.6万公里⟧", 3.6e7),
        ("⟦TIM 三分二十秒⟧", 200.0),
        ("⟦TIM 一个半小时⟧", 5400.0),
        ("⟦MAS 半千克⟧", 0.5),
        ("⟦MUL 一半⟧转化为动能", 0.5),
        ("⟦MUL 百分之七十五⟧", 0.75),
        ("⟦MUL 三比二⟧", 1.5),
        ("速度为⟦VEL 零⟧", 0.0),
    ]);
}

#[test]
fn doubtful_notation_gives_no_value() {
    assert_no_values(&[
        "⟦DIS 2.5×103m⟧",
        "⟦TIM 2×10-3s⟧",
        "⟦FOR 104N⟧，功为3×105J",
        "⟦MAS 10 3 kg⟧",
        "⟦MAS 10<span class=\"up\">3</span>kg⟧",
        "⟦TIM 8时30分⟧",
        "⟦TIM 12:30⟧",
        "⟦MUL 1:3:5⟧",
        "⟦DIS 一百五米⟧",
        "⟦DIS 三四米⟧",
        "⟦DIS 20多米⟧",
        "⟦MUL 1/0⟧",
        "⟦DIS 5⟧英尺",
    ]);
}

#[test]
fn a_unit_must_fit_its_label() {
    assert_no_values(&[
        "⟦MAS 2m⟧",
        "⟦FOR 3mg⟧",
        "⟦ACC 2g⟧",
        "⟦DIS 2h⟧",
        "⟦TIM 2t⟧",
        "⟦VEL 5m/s²⟧",
        "⟦DIS 2m_1⟧",
    ]);
}

#[test]
fn a_span_cut_short_gives_no_value() {
    assert_no_values(&[
        "1.⟦MAS 5t⟧",
        "1⟦DIS 20m⟧",
        "⟦DIS 72km⟧/h",
        "⟦VEL 10m/s⟧²",
        "⟦DIS 5m⟧in",
        "v=-⟦VEL 5m/s⟧",
        "2×⟦MAS 10³kg⟧",
        "10<sup>⟦MAS 3</sup>kg⟧",
        "10 ⟦DIS 000m⟧",
        "10-⟦TIM 3s⟧",
        "l.⟦MAS 5kg⟧",
        "⟦FRC 0⟧.2",
        r"\frac{⟦MUL 1⟧}{2}",
        r"⟦MUL \frac{1}{2}⟧v",
        "每秒⟦DIS 5米⟧",
        "⟦TIM 3分⟧20秒",
        "3分⟦TIM 20秒⟧",
        "⟦TIM 9秒⟧58",
        "⟦DIS 一米⟧八",
        "几⟦DIS 十米⟧",
    ]);
}

#[test]
fn a_year_has_a_number_but_no_si_value() {
    let quantity = &read("⟦TIM 76年⟧").quantities[0];
    assert_eq!((quantity.number, quantity.si_value, quantity.si_unit), (Some(76.0), None, None));
}

#[test]
fn a_symbol_is_taken_only_when_it_stands_alone() {
    for (marked, expected) in [
        (r"$\Delta t_{1}=⟦TIM 2s⟧$", Some("Δt1")),
        (r"$$⟦VEL {{v}_{甲}}^{\prime}⟧$$", Some("v甲'")),
        ("⟦ACC g⟧取⟦ACC 10m/s²⟧", Some("g")),
        ("已知:F=⟦FOR 3mg⟧", Some("F")),
        ("mA=⟦MAS 2kg⟧", Some("mA")),
        ("物体A为⟦MAS 2kg⟧", None),
        ("m1+m2=⟦MAS 3kg⟧", None),
        ("mg=⟦FOR 10N⟧", None),
        ("a1:a2=⟦MUL 1:3⟧", None),
        ("⟦VEL v⟧_0", None),
        ("⟦MAS 2m⟧", None),
    ] {
        assert_eq!(read(marked).quantities.last().unwrap().symbol.as_deref(), expected, "{marked}");
    }
}

#[test]
fn roles_follow_the_parts_of_the_problem() {
    assert_eq!(
        roles("质量为⟦MAS m⟧，求⟦TIM 2s⟧内的位移⟦DIS x⟧和⟦ENE 动能⟧（用⟦MAS m⟧、⟦ACC g⟧表示）。"),
        "gg??gg"
    );
    assert_eq!(
        roles("求：(1)经⟦TIM 多久⟧停下；(2)若拉力为⟦FOR F⟧，时间⟦TIM t⟧内的功⟦ENE W⟧。"),
        "?gg?"
    );
    assert_eq!(roles("拉力⟦FOR F⟧的大小为____N，⟦VEL 第一宇宙速度⟧是多少？"), "??");
    assert_eq!(roles("⟦DIS 高度⟧为（ ）A．⟦DIS 2m⟧B．⟦DIS 3m⟧ C．⟦DIS h⟧ D．⟦DIS 5m⟧"), "?ABCD");
    assert_eq!(roles("A、B、C三球重⟦FOR 2N⟧，从A.到B.用时⟦TIM 1s⟧"), "gg");
    assert_eq!(roles("高度为( )(⟦ACC g⟧已知) A ⟦DIS 2m⟧ B ⟦DIS 3m⟧"), "g--");
}

#[test]
fn an_option_letter_does_not_spoil_the_value_before_it() {
    assert_si_values(&[("( )A.⟦DIS 2m⟧B.3mC.4m", 2.0), ("( ) A.0.1 B.⟦FRC 0.2⟧ C.0.3", 0.2)]);
}

#[test]
fn numbers_with_units_outside_the_quantities_are_listed() {
    let analysis = read(
        "(14分)2019年，⟦MAS 2kg⟧的水，密度1.0×103kg/m3，k=200 N/m，以⟦DIS 72km⟧/h，一度有3个球，x=4t+2t²",
    );
    let texts: Vec<_> =
        analysis.unclaimed.iter().map(|unclaimed| unclaimed.text.as_str()).collect();
    assert_eq!(texts, ["1.0×103kg/m3", "200 N/m", "72km/h"]);
    assert_eq!(read("${{10}^{3}}{N/m}$").unclaimed[0].text, "{{10}^{3}}{N/m}");
}

#[test]
fn a_figure_is_noticed() {
    assert!(["如图所示", "v-t图像", "数据见下表"].iter().all(|text| read(text).refers_to_figure));
    assert!(!read("他试图在图书馆推动书架").refers_to_figure);
}

#[test]
fn most_plain_numbers_of_the_training_corpus_are_read_and_no_shorter_span_changes_a_value() {
    // Anything that ends in a unit which can't be a symbol, but for flattened exponents.
    let decimal =
        regex::Regex::new(r"^[0-9][^×]*(kg|cm|km|/s|/h|N|J|°|米|秒|克|倍)[}²]*$").unwrap();
    let (mut numeric, mut parsed) = (0, 0);
    for document in Dataset::Mechanics.load().unwrap().train.iter().step_by(10) {
        let quantities = analyse_spans(&document.text, &document.spans).quantities;
        for quantity in quantities.iter().filter(|quantity| decimal.is_match(&quantity.text)) {
            numeric += 1;
            parsed += usize::from(quantity.number.is_some());
        }
        for (left, right) in [(1, 0), (0, 1), (2, 0)] {
            let whole: Vec<_> = quantities
                .iter()
                .filter(|it| it.number.is_some() && it.end - it.start > 2)
                .collect();
            let cut: Vec<_> = whole
                .iter()
                .map(|it| Span::new(it.start + left, it.end - right, &it.label))
                .collect();
            for (cut, whole) in analyse_spans(&document.text, &cut).quantities.iter().zip(whole) {
                assert!(
                    cut.number.is_none() || cut.si_value == whole.si_value,
                    "{} in {}",
                    cut.text,
                    whole.text
                );
            }
        }
    }
    assert!(numeric > 100 && parsed * 100 >= numeric * 95, "{parsed} of {numeric}");
}

#[test]
fn no_text_or_span_causes_a_panic() {
    let pieces: Vec<_> = r"1 0 . , - ^ _ { } $ \ \frac \sqrt \circ ( ) <sup> </sup> < &amp; & ; ² / × 10 m s 每 秒 分 时 十 万 半 点 √ π : = A. B. C. 求 😀"
        .split(' ')
        .chain([" "])
        .collect();
    let mut random = StdRng::seed_from_u64(1);
    for _ in 0..3000 {
        let text: String = (0..random.random_range(1..14))
            .map(|_| pieces[random.random_range(0..pieces.len())])
            .collect();
        let length = text.chars().count();
        let start = random.random_range(0..length);
        let analysis = analyse_spans(
            &text,
            &[Span::new(start, random.random_range(start + 1..=length), "TIM")],
        );
        assert!(analysis.quantities[0].number.is_none_or(f64::is_finite), "{text}");
    }
    for piece in ["(", "√", r"\frac{", "1:", "9", "1+"] {
        assert_eq!(read(&piece.repeat(2000)), Analysis::default());
    }
}
