//! Tags a mechanics problem with the built-in model, and reads its quantities.
//!
//! `cargo run --release --example tag -- "小球从20m高处自由下落，求落地速度"`

use hanspan::{Result, Tagger, device::Hardware, mechanics};

const PROBLEM: &str = "一辆质量为1.5t的汽车以72km/h的速度匀速行驶，求它的动能";

fn main() -> Result<()> {
    let text = std::env::args().nth(1).unwrap_or_else(|| PROBLEM.into());
    let tagger = Tagger::built_in(&Hardware::default())?;
    let entities = tagger.tag(&text)?;
    for entity in &entities {
        println!("{}..{}\t{}\t{}", entity.start, entity.end, entity.label, entity.text);
    }
    println!("{:#?}", mechanics::analyse(&text, &entities));
    Ok(())
}
