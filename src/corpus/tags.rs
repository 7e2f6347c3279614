//! Spans as one tag a token, and back.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::Span;

/// A way to spell spans as tags.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Scheme {
    /// Begin, inside.
    #[default]
    Bio,
    /// Begin, inside, end, single.
    Bioes,
    /// Begin, middle, end, single.
    Bmes,
    /// Begin, inside, last, unit.
    Bilou,
}

impl Scheme {
    /// The prefix of each role that the scheme has, in the order of `ROLES`.
    fn prefixes(self) -> &'static [char] {
        match self {
            Self::Bio => &['B', 'I'],
            Self::Bioes => &['B', 'I', 'E', 'S'],
            Self::Bmes => &['B', 'M', 'E', 'S'],
            Self::Bilou => &['B', 'I', 'L', 'U'],
        }
    }
}

/// A token's place in its entity.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Begin,
    Inside,
    End,
    Single,
}

const ROLES: [Role; 4] = [Role::Begin, Role::Inside, Role::End, Role::Single];

impl Role {
    pub(super) fn continues(self) -> bool {
        matches!(self, Self::Inside | Self::End)
    }

    pub(super) fn closes(self) -> bool {
        matches!(self, Self::End | Self::Single)
    }
}

/// A role and a label, or `None` for O.
pub(super) type Tag<'a> = Option<(Role, &'a str)>;

/// Gathers tagged tokens into spans. A stray continuation opens an entity, as in conlleval.
#[derive(Default)]
pub(super) struct SpanBuilder {
    pub(super) spans: Vec<Span>,
    /// The last span may go on.
    pub(super) open: bool,
}

impl SpanBuilder {
    /// Adds the token at `range`, and tells whether it continued the last span.
    pub(super) fn push(&mut self, tag: Tag<'_>, range: Range<usize>) -> bool {
        let was_open = self.open;
        self.open = tag.is_some_and(|(role, _)| !role.closes());
        let Some((role, label)) = tag else { return false };
        match self.spans.last_mut() {
            Some(last) if was_open && role.continues() && last.label == label => {
                last.end = range.end;
                true
            }
            _ => {
                self.spans.push(Span::new(range.start, range.end, label));
                false
            }
        }
    }
}

/// The numbered tags of some labels. Tag 0 is O, and appending labels moves no tag.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TagSet {
    labels: Vec<String>,
    scheme: Scheme,
}

impl TagSet {
    /// The tags of `labels`, in their order.
    pub fn new(labels: Vec<String>, scheme: Scheme) -> Self {
        Self { labels, scheme }
    }

    /// The number of tags, O included.
    #[expect(clippy::len_without_is_empty, reason = "O is always there")]
    pub fn len(&self) -> usize {
        1 + self.labels.len() * self.scheme.prefixes().len()
    }

    /// The entity types.
    pub fn labels(&self) -> &[String] {
        &self.labels
    }

    /// How spans are spelt.
    pub fn scheme(&self) -> Scheme {
        self.scheme
    }

    fn number(&self, label: usize, role: Role) -> u32 {
        (1 + label * self.scheme.prefixes().len() + role as usize) as u32
    }

    fn parts(&self, tag: u32) -> Option<(Role, usize)> {
        let (index, roles) = (tag.checked_sub(1)? as usize, self.scheme.prefixes().len());
        Some((ROLES[index % roles], index / roles))
    }

    /// One tag a character. Leaves out a span that has an unknown label, lies outside the text or
    /// overlaps an earlier one.
    pub fn encode(&self, spans: &[Span], chars: usize) -> Vec<u32> {
        let mut tags = vec![0; chars];
        for span in spans {
            let Some(label) = self.labels.iter().position(|label| *label == span.label) else {
                continue;
            };
            let Some(place) = tags.get_mut(span.start..span.end) else { continue };
            if place.iter().any(|&tag| tag != 0) {
                continue;
            }
            let last = place.len().saturating_sub(1);
            for (index, tag) in place.iter_mut().enumerate() {
                let role = match (index == 0, index == last && self.scheme != Scheme::Bio) {
                    (true, false) => Role::Begin,
                    (false, false) => Role::Inside,
                    (false, true) => Role::End,
                    (true, true) => Role::Single,
                };
                *tag = self.number(label, role);
            }
        }
        tags
    }

    /// The spans that `tags` spell.
    pub fn decode(&self, tags: &[u32]) -> Vec<Span> {
        let mut builder = SpanBuilder::default();
        for (index, &tag) in tags.iter().enumerate() {
            let tag = self.parts(tag).map(|(role, label)| (role, self.labels[label].as_str()));
            builder.push(tag, index..index + 1);
        }
        builder.spans
    }

    /// Whether `to` may follow `from`; `None` is the text's edge.
    pub fn allows(&self, from: Option<u32>, to: Option<u32>) -> bool {
        let open = from.and_then(|tag| self.parts(tag)).filter(|(role, _)| !role.closes());
        match to.and_then(|tag| self.parts(tag)) {
            Some((role, label)) if role.continues() => open.is_some_and(|open| open.1 == label),
            _ => open.is_none() || self.scheme == Scheme::Bio,
        }
    }

    /// The inside tag of `tag`'s label; O for O.
    pub fn continuation(&self, tag: u32) -> u32 {
        self.parts(tag).map_or(0, |(_, label)| self.number(label, Role::Inside))
    }

    /// The tag as files spell it, such as `B-PER`.
    pub fn name(&self, tag: u32) -> String {
        self.parts(tag).map_or("O".into(), |(role, label)| {
            format!("{}-{}", self.scheme.prefixes()[role as usize], self.labels[label])
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tag_set(scheme: Scheme) -> TagSet {
        TagSet::new(vec!["A".into(), "B".into()], scheme)
    }

    #[test]
    fn each_scheme_has_its_own_spelling() {
        let spans = [Span::new(0, 3, "B"), Span::new(3, 4, "B")];
        for (scheme, expected) in [
            (Scheme::Bio, "B-B I-B I-B B-B O"),
            (Scheme::Bioes, "B-B I-B E-B S-B O"),
            (Scheme::Bmes, "B-B M-B E-B S-B O"),
            (Scheme::Bilou, "B-B I-B L-B U-B O"),
        ] {
            let set = tag_set(scheme);
            let tags = set.encode(&spans, 5);
            let names: Vec<_> = tags.iter().map(|&tag| set.name(tag)).collect();
            assert_eq!(names.join(" "), expected);
            assert_eq!(set.name(set.continuation(tags[3])), names[1]);
        }
    }

    #[test]
    fn exactly_the_allowed_paths_survive_a_round_trip() {
        for set in [tag_set(Scheme::Bio), tag_set(Scheme::Bioes)] {
            let count = set.len() as u32;
            for code in 0..count.pow(3) {
                let path = [code % count, code / count % count, code / count / count];
                let edged = [None, Some(path[0]), Some(path[1]), Some(path[2]), None];
                let allowed = edged.windows(2).all(|pair| set.allows(pair[0], pair[1]));
                assert_eq!(allowed, set.encode(&set.decode(&path), 3) == path, "{path:?}");
            }
        }
    }

    #[test]
    fn spans_that_tags_cannot_hold_are_left_out() {
        let spans = [(0, 2, "A"), (1, 3, "B"), (2, 3, "new"), (3, 9, "A")]
            .map(|s| Span::new(s.0, s.1, s.2));
        assert_eq!(tag_set(Scheme::Bio).encode(&spans, 4), [1, 2, 0, 0]);
    }
}
