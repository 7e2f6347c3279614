//! What the HTML files share: a frame, a style, and marked text. They run no script and load nothing.

use std::borrow::Cow;

pub const ENDING: &str = "</main></body></html>\n";

pub fn title(heading: &'static str) -> String {
    format!("<title>{heading} · hanspan</title>")
}

pub fn opening(heading: &'static str) -> String {
    let (title, style) = (title(heading), include_str!("style.css"));
    format!(
        r#"<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
{title}
<style>
{style}</style></head><body><main><h1>{heading}</h1>
"#
    )
}

/// `text`, safe between tags and in a quoted attribute.
pub fn escape(text: &str) -> Cow<'_, str> {
    html_escape::encode_quoted_attribute(text)
}

/// `text` in its label's colour. The style sheet draws the label, so copying gives the text alone.
pub fn mark(text: &str, label: &str, labels: &[String]) -> String {
    // Steps of the golden angle keep any few hues far apart.
    let hue = (200 + label_number(label, labels) * 137) % 360;
    format!(r#"<mark style="--hue:{hue}" data-label="{}">{}</mark>"#, escape(label), escape(text))
}

/// A number to pick a label's colour by: its place among `labels`, or a steady one past them.
pub fn label_number(label: &str, labels: &[String]) -> usize {
    let past = || labels.len() + label.bytes().map(usize::from).sum::<usize>() % 64;
    labels.iter().position(|known| known == label).unwrap_or_else(past)
}
