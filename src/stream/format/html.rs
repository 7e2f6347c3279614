//! Results for a browser: a card for each text.

use std::io::{self, Write};

use super::{FIGURE, Outcome, UNCLAIMED, equation, role, source, with_quantities};
use crate::page::{escape, mark};

pub fn write(
    out: &mut Vec<u8>,
    line: usize,
    outcome: Outcome,
    labels: &[String],
) -> io::Result<()> {
    write!(out, r#"<article data-line="{line}">"#)?;
    let tagged = match outcome {
        Ok(tagged) => tagged,
        Err(error) => {
            return writeln!(out, r#"<p class="error">{}</p></article>"#, escape(error.message()));
        }
    };
    write!(out, r#"<p class="text" lang="zh">"#)?;
    for (piece, entity) in tagged.pieces() {
        match entity {
            None => write!(out, "{}", escape(piece))?,
            Some(entity) => {
                let (source, marked) = (source(entity), mark(piece, &entity.label, labels));
                write!(out, r#"<span title="{source}, {:.2}">{marked}</span>"#, entity.score)?;
            }
        }
    }
    write!(out, "</p>")?;
    if let Some(analysis) = &tagged.analysis {
        if !analysis.quantities.is_empty() {
            write!(out, r#"<table class="words"><tr><th>Quantity<th>Role<th>Value"#)?;
            for (entity, quantity) in with_quantities(&tagged) {
                let Some(quantity) = quantity else { continue };
                let marked = mark(&entity.text, &entity.label, labels);
                let (role, equation) = (role(quantity), equation(quantity));
                write!(
                    out,
                    r#"<tr><td lang="zh">{marked}<td>{}<td>{}"#,
                    escape(&role),
                    escape(&equation)
                )?;
            }
            write!(out, "</table>")?;
        }
        let unclaimed: Vec<_> = analysis.unclaimed.iter().map(|it| escape(&it.text)).collect();
        if !unclaimed.is_empty() {
            write!(out, r#"<p class="note">{UNCLAIMED}: {}</p>"#, unclaimed.join(", "))?;
        }
        if analysis.refers_to_figure {
            write!(out, r#"<p class="note">{FIGURE}</p>"#)?;
        }
    }
    writeln!(out, "</article>")
}
