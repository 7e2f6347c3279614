//! Label Studio's ML-backend protocol. It counts offsets in code points, as we do.

use std::{collections::HashMap, sync::LazyLock};

use regex::Regex;
use serde::Deserialize;
use serde_json::{Value, json};

use super::failure::Failure;
use crate::tagger::Entity;

/// The key under which Label Studio keeps a line of an imported text file.
const UNNAMED_FIELD: &str = "$undefined$";

#[derive(Deserialize)]
pub struct Task {
    data: serde_json::Map<String, Value>,
}

/// What a project's labelling configuration says about its text and labels.
#[derive(Debug, PartialEq)]
pub struct Project {
    /// The name of the `<Text>` tag.
    object: String,
    /// The field of a task's data that it shows.
    field: String,
    /// For each of the model's labels, the `<Labels>` tag and the label that stand for it. `None` keeps all as they are.
    labels: Option<HashMap<String, (String, String)>>,
}

impl Project {
    /// Reads `config`; without one, assumes the names in Label Studio's template.
    pub fn new(config: Option<&str>) -> Result<Self, Failure> {
        let Some(config) = config else {
            return Ok(Self { object: "text".into(), field: "text".into(), labels: None });
        };
        let tags = tags(config);
        let is_labelled = |text: &Tag| {
            tags.iter().any(|tag| tag.is("labels") && tag.get("toname") == text.get("name"))
        };
        let text =
            (tags.iter().filter(|tag| tag.is("text")).take(64).find(|text| is_labelled(text)))
                .ok_or_else(|| {
                    Failure::LabelStudio(
                        "the project has no <Labels> tag that points to a <Text> tag".into(),
                    )
                })?;
        if text.get("valuetype") == "url" {
            return Err(Failure::LabelStudio(
                "the project's texts are links, and the server fetches nothing".into(),
            ));
        }

        let (mut labels, mut control) = (HashMap::new(), None);
        for tag in &tags {
            if tag.name.ends_with("labels") {
                control = (tag.is("labels") && tag.get("toname") == text.get("name"))
                    .then(|| tag.get("name"));
            } else if let Some(control) = control.filter(|_| tag.is("label")) {
                let (value, alias) = (tag.get("value"), tag.get("alias"));
                let stored = if alias.is_empty() { value } else { alias };
                for name in
                    tag.get("predicted_values").split(',').map(str::trim).chain([value, alias])
                {
                    labels
                        .entry(name.to_owned())
                        .or_insert_with(|| (control.to_owned(), stored.to_owned()));
                }
            }
        }
        let field = text.get("value").trim_start_matches('$').into();
        Ok(Self { object: text.get("name").into(), field, labels: Some(labels) })
    }

    /// Whether entities of this type reach the project.
    pub fn has_label(&self, label: &str) -> bool {
        self.labels.as_ref().is_none_or(|labels| labels.contains_key(label))
    }

    pub fn text(&self, task: &Task) -> Result<String, Failure> {
        let nested = || {
            let mut keys = self.field.split('.');
            let first = task.data.get(keys.next()?)?;
            keys.try_fold(first, |value, key| value.get(key))
        };
        let value =
            task.data.get(&self.field).or_else(nested).or_else(|| task.data.get(UNNAMED_FIELD));
        let missing =
            || Failure::LabelStudio(format!("a task has no text in its field {:?}", self.field));
        value.and_then(Value::as_str).map(String::from).ok_or_else(missing)
    }

    /// One task's prediction. Its score is that of its least certain entity, so that sorting brings doubt first.
    pub fn prediction(&self, entities: &[Entity], model_version: &str) -> Value {
        let shown = || entities.iter().filter(|entity| self.has_label(&entity.label));
        let region = |entity: &Entity| {
            let mapped = self.labels.as_ref().and_then(|labels| labels.get(&entity.label));
            let (control, label) = mapped
                .map_or(("label", &entity.label), |(control, label)| (control.as_str(), label));
            json!({
                "id": format!("{model_version}-{}", entity.start),
                "from_name": control,
                "to_name": self.object,
                "type": "labels",
                "score": entity.score,
                "value": {"start": entity.start, "end": entity.end, "text": entity.text, "labels": [label]},
            })
        };
        let score = shown().map(|entity| entity.score).reduce(f32::min).unwrap_or(0.0);
        json!({"model_version": model_version, "score": score, "result": shown().map(region).collect::<Vec<_>>()})
    }
}

/// An opening XML tag, with its names in lower case.
struct Tag {
    name: String,
    attributes: HashMap<String, String>,
}

impl Tag {
    fn is(&self, name: &str) -> bool {
        self.name == name
    }

    fn get(&self, attribute: &str) -> &str {
        self.attributes.get(attribute).map_or("", String::as_str)
    }
}

fn tags(xml: &str) -> Vec<Tag> {
    fn pattern(text: &str) -> Regex {
        Regex::new(text).expect("the pattern is valid")
    }
    static TAG: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r#"(?s)<!--.*?(?:-->|$)|<([A-Za-z]+)((?:"[^"<]*"|'[^'<]*'|[^<>"'])*)>"#)
    });
    static ATTRIBUTE: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#"([A-Za-z_]+)\s*=\s*(?:"([^"]*)"|'([^']*)')"#));
    let tag = |found: regex::Captures| {
        let attributes = ATTRIBUTE.captures_iter(found.get(2)?.as_str()).map(|pair| {
            let (_, [name, value]) = pair.extract();
            (name.to_ascii_lowercase(), html_escape::decode_html_entities(value).into_owned())
        });
        Some(Tag { name: found[1].to_ascii_lowercase(), attributes: attributes.collect() })
    };
    TAG.captures_iter(xml).filter_map(tag).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tagger::Source;

    #[test]
    fn predictions_use_the_projects_own_names() {
        let config = r#"<View><Text name="title" value="$title"/><!-- <Labels name="old" toName="title"> -->
            <Labels name='ner' toName="body"><Label value="人&amp;名" predicted_values="NAME, PER"/>
            <Label value="Place" alias="LOC"/></Labels><Text name="body" value="$page.content"/></View>"#;
        let project = Project::new(Some(config)).unwrap();
        let task =
            serde_json::from_value(json!({"data": {"title": "题", "page": {"content": "文"}}}))
                .unwrap();
        assert_eq!(project.text(&task).unwrap(), "文");

        let entity = |label: &str| Entity {
            start: 0,
            end: 1,
            label: label.into(),
            text: "文".into(),
            score: 0.5,
            source: Source::Model,
        };
        let prediction = project.prediction(&["PER", "ORG", "LOC"].map(entity), "v");
        let regions = prediction["result"].as_array().unwrap();
        assert_eq!(
            regions.iter().map(|region| &region["value"]["labels"][0]).collect::<Vec<_>>(),
            ["人&名", "LOC"]
        );
        assert_eq!([&regions[0]["from_name"], &regions[0]["to_name"]], ["ner", "body"]);
    }

    #[test]
    fn a_project_without_text_to_label_is_refused() {
        assert!(
            Project::new(Some(r#"<View><Image name="image" value="$image"/></View>"#)).is_err()
        );
        let links = r#"<Labels name="l" toName="t"/><Text name="t" value="$url" valueType="url"/>"#;
        assert!(Project::new(Some(links)).is_err());
    }
}
