//! The course of training, drawn in SVG.

use std::fmt::{self, Formatter};

use crate::store::Card;

/// The plot's edges within its 400 by 210 picture.
const LEFT: f64 = 50.0;
const RIGHT: f64 = 385.0;
const TOP: f64 = 12.0;
const BOTTOM: f64 = 180.0;

pub fn write(f: &mut Formatter<'_>, card: &Card) -> fmt::Result {
    if card.history.is_empty() {
        return Ok(());
    }
    writeln!(f, "<h2>Training</h2>")?;
    if let Some(epoch) = card.best_epoch {
        writeln!(f, r#"<p class="note">The weights are those of epoch {epoch}.</p>"#)?;
    }
    writeln!(f, r#"<div class="curves">"#)?;
    plot(f, "Training loss by epoch", card.history.iter().map(|it| (it.epoch, it.loss)))?;
    plot(f, "Dev F1 by epoch", card.history.iter().map(|it| (it.epoch, 100.0 * it.f1)))?;
    writeln!(f, "</div>")
}

fn plot(
    f: &mut Formatter<'_>,
    title: &str,
    points: impl Iterator<Item = (usize, f64)>,
) -> fmt::Result {
    let points: Vec<_> = points.filter(|point| point.1.is_finite()).collect();
    let (Some(&(first, _)), Some(&(last, _))) = (points.first(), points.last()) else {
        return Ok(());
    };
    let low = points.iter().map(|point| point.1).fold(f64::INFINITY, f64::min);
    let high = points.iter().map(|point| point.1).fold(low + 0.1, f64::max);
    let epochs = last.saturating_sub(first).max(1) as f64;
    let x = |epoch: usize| LEFT + (RIGHT - LEFT) * epoch.saturating_sub(first) as f64 / epochs;
    let y = |value: f64| BOTTOM - (BOTTOM - TOP) * (value - low) / (high - low);

    write!(
        f,
        r#"<figure><figcaption>{title}</figcaption><svg viewBox="0 0 400 210" role="img" aria-label="{title}">"#
    )?;
    for value in [low, low.midpoint(high), high] {
        let y = y(value);
        write!(f, r#"<line x1="{LEFT}" x2="{RIGHT}" y1="{y:.1}" y2="{y:.1}"/>"#)?;
        write!(
            f,
            r#"<text x="{LEFT}" y="{y:.1}" dx="-8" dy="4" text-anchor="end">{value:.2}</text>"#
        )?;
    }
    for &(epoch, _) in points.iter().step_by(points.len().div_ceil(10)) {
        write!(
            f,
            r#"<text x="{:.1}" y="{BOTTOM}" dy="20" text-anchor="middle">{epoch}</text>"#,
            x(epoch)
        )?;
    }
    write!(f, r#"<polyline points=""#)?;
    points.iter().try_for_each(|&(epoch, value)| write!(f, "{:.1},{:.1} ", x(epoch), y(value)))?;
    write!(f, r#""/>"#)?;
    for &(epoch, value) in &points {
        let (x, y) = (x(epoch), y(value));
        write!(
            f,
            r#"<circle cx="{x:.1}" cy="{y:.1}" r="3"><title>epoch {epoch}: {value:.2}</title></circle>"#
        )?;
    }
    writeln!(f, "</svg></figure>")
}
