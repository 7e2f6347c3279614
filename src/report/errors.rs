//! Mistakes by kind, each in its context.

use std::fmt::{self, Formatter};

use crate::{
    Span,
    page::{escape, mark},
    score::{Kind, Mistake},
};

/// How many of each kind are shown, so that a poor model's page still opens.
const SHOWN: usize = 500;
/// Characters on each side of a mistake.
const CONTEXT: usize = 16;

const KINDS: [(Kind, &str, &str); 4] = [
    (Kind::Boundary, "Boundary", "the spans overlap, but their edges differ"),
    (Kind::Type, "Type", "the right span with the wrong label"),
    (Kind::Missed, "Missed", "a gold entity with no prediction"),
    (Kind::Spurious, "Spurious", "a prediction with no gold entity"),
];

pub fn write(
    f: &mut Formatter<'_>,
    texts: &[(&str, Vec<Mistake>)],
    labels: &[String],
) -> fmt::Result {
    writeln!(
        f,
        r#"<h2>Errors</h2><p class="note">The number beside each is its text's place in the file.</p>"#
    )?;
    for (kind, name, meaning) in KINDS {
        let is_kind = |mistake: &&Mistake| mistake.kind() == kind;
        let total = texts.iter().flat_map(|(_, mistakes)| mistakes).filter(is_kind).count();
        writeln!(f, "<details open><summary><b>{name}: {total}</b> · {meaning}</summary>")?;
        let mut room = SHOWN;
        for (number, (text, mistakes)) in (1..).zip(texts) {
            let mut chars = None;
            for mistake in mistakes.iter().filter(is_kind).take(room) {
                room -= 1;
                let chars: &Vec<char> = chars.get_or_insert_with(|| text.chars().collect());
                write!(f, r#"<article data-line="{number}">"#)?;
                for (side, spans) in [("gold", &mistake.gold), ("predicted", &mistake.predicted)] {
                    if !spans.is_empty() {
                        let shown = in_context(chars, mistake.edges(), spans, labels);
                        write!(
                            f,
                            r#"<p class="text" lang="zh"><span class="side">{side}</span>{shown}</p>"#
                        )?;
                    }
                }
                writeln!(f, "</article>")?;
            }
        }
        if total > SHOWN {
            writeln!(f, r#"<p class="note">{} more are not shown.</p>"#, total - SHOWN)?;
        }
        writeln!(f, "</details>")?;
    }
    Ok(())
}

fn in_context(
    chars: &[char],
    (start, end): (usize, usize),
    spans: &[&Span],
    labels: &[String],
) -> String {
    let slice = |from: usize, to: usize| String::from_iter(chars.get(from..to).unwrap_or_default());
    let (mut at, last) = (start.saturating_sub(CONTEXT), chars.len().min(end + CONTEXT));
    let mut html = String::from(if at > 0 { "…" } else { "" });
    for span in spans {
        // Where gold spans overlap, the shared characters appear in each.
        html += &escape(&slice(at, span.start));
        html += &mark(&slice(span.start, span.end), &span.label, labels);
        at = at.max(span.end);
    }
    html += &escape(&slice(at, last));
    html + if last < chars.len() { "…" } else { "" }
}
