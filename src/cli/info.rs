//! `hanspan info`

use std::path::PathBuf;

use hanspan::{
    Error, Result, device,
    model::{EncoderKind, FusionKind},
    store::Summary,
    terminal::printable,
};

use super::print;

/// List the devices, or describe a trained model
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("which"))]
pub struct Args {
    /// A trained model's folder
    #[arg(value_name = "DIR", group = "which")]
    folder: Option<PathBuf>,
    /// The same, as the other commands take it
    #[arg(long, value_name = "DIR", group = "which")]
    model: Option<PathBuf>,
    /// Print the model's settings and whole card as JSON
    #[arg(long, requires = "which")]
    json: bool,
}

pub fn run(args: Args) -> Result<()> {
    let Some(folder) = args.folder.or(args.model) else {
        print(format_args!("hanspan {}\n\ndevices:", env!("CARGO_PKG_VERSION")))?;
        device::describe_all().iter().try_for_each(|device| print(format_args!("  {device}")))?;
        print("\nthe built-in model:")?;
        return describe(&Summary::built_in()?);
    };
    let summary = Summary::read(&folder)?;
    if args.json {
        return print(serde_json::to_string_pretty(&summary).map_err(Error::input)?);
    }
    describe(&summary)
}

fn describe(summary: &Summary) -> Result<()> {
    for (name, value) in facts(summary) {
        print(format_args!("{:12} {}", printable(&name), printable(&value)))?;
    }
    let mut scores = summary.card.scores.iter();
    scores.try_for_each(|(split, scores)| print(format_args!("\n{}:\n{scores}", printable(split))))
}

fn facts(summary: &Summary) -> Vec<(String, String)> {
    let Summary { config, card, .. } = summary;
    let backbone = match summary.bert_layers {
        0 => format!("static vectors of {}", config.backbone.size),
        layers => format!("{layers}-layer BERT from {}", config.backbone.checkpoint),
    };
    let features = &config.features;
    let lexicon = format!("lexicon ({} words)", summary.words);
    let features = [
        (features.lexicon, lexicon.as_str()),
        (features.radical, "radical"),
        (features.glyph, "glyph"),
        (features.phonetic, "phonetic"),
        (features.class, "class"),
    ];
    let features: Vec<&str> =
        features.into_iter().filter_map(|(on, name)| on.then_some(name)).collect();
    let reads_words =
        matches!(config.encoder.kind, EncoderKind::Flat | EncoderKind::Mect | EncoderKind::Lattice);
    let features = match (features.join(", "), config.fusion.kind) {
        (names, _) if names.is_empty() => "none".into(),
        (names, FusionKind::Adapter) if reads_words => names,
        (names, FusionKind::Adapter) => format!("{names}; through the adapter"),
        (names, FusionKind::Lebert) => format!("{names}; through LEBERT's adapter"),
        (names, FusionKind::Softlexicon) => format!("{names}; as SoftLexicon's sets"),
        (names, FusionKind::Concatenation) => format!("{names}; concatenated"),
    };
    let stack =
        |name| format!("{name}, {} layers of {}", config.encoder.layers, config.encoder.size);
    let encoder = match config.encoder.kind {
        EncoderKind::Bilstm => stack("BiLSTM"),
        EncoderKind::Bigru => stack("BiGRU"),
        EncoderKind::Transformer => stack("transformer"),
        EncoderKind::Flat => stack("FLAT"),
        EncoderKind::Mect => stack("MECT"),
        EncoderKind::Lattice => stack("Lattice LSTM"),
        EncoderKind::None => "none".into(),
    };
    let always = [
        ("labels", summary.labels.join(" ")),
        ("backbone", backbone),
        ("features", features),
        ("encoder", encoder),
        ("window", format!("{} characters", config.window)),
        ("parameters", summary.parameters.to_string()),
        ("made by", format!("hanspan {}, seed {}", card.version, card.seed)),
        ("temperature", format!("{:.2}", card.temperature)),
        ("least score", format!("{:.2}", card.min_score)),
    ];
    let epoch =
        card.best_epoch.map(|best| ("best epoch", format!("{best} of {}", card.history.len())));
    let int8 =
        card.int8_f1_loss.map(|loss| ("int8", format!("loses {:.2} F1 on dev", 100.0 * loss)));
    let distilled = card.distilled.as_ref().map(|lineage| {
        let command = lineage.command.as_deref().unwrap_or("the library");
        ("distilled", format!("from {} parameters, by {command}", lineage.teacher_parameters))
    });
    let data = (card.data.iter()).map(|(split, data)| {
        (format!("{split} data"), format!("{} documents, SHA-256 {}", data.documents, data.sha256))
    });
    let named = always.into_iter().chain(epoch).chain(int8).chain(distilled);
    named.map(|(name, value)| (name.to_owned(), value)).chain(data).collect()
}
