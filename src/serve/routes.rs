//! The paths and their answers.

use std::sync::Arc;

use axum::{
    Extension, Json, Router,
    body::Bytes,
    extract::State,
    http::header,
    middleware,
    response::{Html, IntoResponse, Response},
    routing::{get, post},
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{
    App,
    failure::Failure,
    gate::{self, Admitted, Place},
    label_studio::{Project, Task},
};
use crate::{
    stream::{Offsets, Tagged},
    tagger::Entity,
};

pub const PATHS: [&str; 9] = [
    "/",
    "/predict",
    "/analyse",
    "/health",
    "/info",
    "/metrics",
    "/openapi.json",
    "/setup",
    "/webhook",
];

const OPENAPI: &str = include_str!("openapi.json");
const PAGE: &str = concat!(
    include_str!("page/index.html"),
    "<style>\n",
    include_str!("page/style.css"),
    "</style>\n<script type=\"module\">\n",
    include_str!("page/script.js"),
    "</script>\n",
);
const PAGE_POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src data:; \
    connect-src 'self'; form-action 'none'; frame-ancestors 'none'";

type Shared = State<Arc<App>>;

pub fn router(app: Arc<App>) -> Router {
    Router::new()
        .route("/", get(async || ([(header::CONTENT_SECURITY_POLICY, PAGE_POLICY)], Html(PAGE))))
        .route("/predict", post(predict))
        .route("/analyse", post(analyse))
        .route("/health", get(async || Json(json!({"status": "UP"}))))
        .route("/info", get(info))
        .route("/metrics", get(metrics))
        .route(
            "/openapi.json",
            get(async || ([(header::CONTENT_TYPE, "application/json")], OPENAPI)),
        )
        .route("/setup", post(setup))
        // Label Studio reports new annotations here. The server does not train.
        .route("/webhook", post(async || Json(json!({"status": "ignored"}))))
        .fallback(async || Failure::NotFound)
        .method_not_allowed_fallback(async || Failure::WrongMethod)
        .layer(middleware::from_fn_with_state(Arc::clone(&app), gate::pass))
        .with_state(app)
}

#[derive(Deserialize)]
#[serde(expecting = "a JSON object")]
struct Query {
    inputs: Option<Inputs>,
    offsets: Option<String>,
    tasks: Option<Vec<Task>>,
    label_config: Option<String>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "\"inputs\" must be a string or a list of strings")]
enum Inputs {
    One(String),
    Many(Vec<String>),
}

async fn predict(
    State(app): Shared,
    Extension(request): Extension<Admitted>,
) -> Result<Response, Failure> {
    let query: Query = parse(&request.body)?;
    let (None, Some(tasks)) = (&query.inputs, &query.tasks) else {
        return tag(app, query, request.place, false).await;
    };
    let project = Project::new(query.label_config.as_deref())?;
    let texts = tasks.iter().map(|task| project.text(task)).collect::<Result<_, _>>()?;
    let entities = app.batcher.tag(&texts, &request.place).await?;
    let version = model_version(&app);
    let results: Vec<Value> =
        entities.iter().map(|entities| project.prediction(entities, &version)).collect();
    respond(&json!({"results": results, "model_version": version}), request.place)
}

async fn analyse(
    State(app): Shared,
    Extension(request): Extension<Admitted>,
) -> Result<Response, Failure> {
    tag(app, parse(&request.body)?, request.place, true).await
}

/// Answers with each text's entities, or with the `whole` record that `hanspan predict` would write.
async fn tag(app: Arc<App>, query: Query, place: Place, whole: bool) -> Result<Response, Failure> {
    let offsets = match query.offsets.as_deref() {
        None | Some("chars") => Offsets::Chars,
        Some("utf16") => Offsets::Utf16,
        Some("bytes") => Offsets::Bytes,
        Some(_) => {
            let message = "\"offsets\" must be \"chars\", \"utf16\" or \"bytes\"";
            return Err(Failure::Invalid(message.into()));
        }
    };
    let (texts, alone): (Arc<[String]>, _) = match query.inputs {
        Some(Inputs::One(text)) => ([text].into(), true),
        Some(Inputs::Many(texts)) => (texts.into(), false),
        None => return Err(Failure::Invalid("the body has no \"inputs\"".into())),
    };
    let entities = app.batcher.tag(&texts, &place).await?;
    let is_long = texts.iter().map(String::len).sum::<usize>() > 16 << 10;
    let write = move || {
        let records = texts.iter().zip(entities).map(|(text, entities)| match whole {
            true => Record::Whole(Tagged::new(&app.tagger, text, entities).counted_in(offsets)),
            false => Record::Entities(
                Tagged { text, entities, analysis: None }.counted_in(offsets).entities,
            ),
        });
        match &records.collect::<Vec<_>>()[..] {
            [record] if alone => respond(record, place),
            records => respond(&records, place),
        }
    };
    // One thread serves all connections, so long work moves off it.
    if !is_long {
        return write();
    }
    tokio::task::spawn_blocking(write).await.map_err(|error| Failure::Model(error.to_string()))?
}

#[derive(Serialize)]
#[serde(untagged)]
enum Record<'a> {
    Entities(Vec<Entity>),
    Whole(Tagged<'a>),
}

async fn info(State(app): Shared) -> Json<Value> {
    let (tagger, settings) = (&app.tagger, &app.settings);
    Json(json!({
        "version": env!("CARGO_PKG_VERSION"),
        "model_version": model_version(&app),
        "labels": tagger.labels(),
        "quantities": tagger.config().quantities,
        "device": tagger.device_name(),
        "precision": tagger.precision().to_string(),
        "limits": {
            "max_body": settings.max_body,
            "max_queue": settings.max_queue,
            "batch_tokens": settings.batch_tokens,
            "timeout": settings.timeout.as_secs_f64(),
        },
    }))
}

async fn metrics(State(app): Shared) -> impl IntoResponse {
    let queued = app.settings.max_queue - app.places.available_permits();
    (
        [(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")],
        app.metrics.render(queued),
    )
}

#[derive(Deserialize)]
struct Setup {
    schema: Option<String>,
}

async fn setup(
    State(app): Shared,
    Extension(request): Extension<Admitted>,
) -> Result<Json<Value>, Failure> {
    // A project may be connected before it is configured, so only /predict refuses a configuration.
    if let Ok(project) = Project::new(parse::<Setup>(&request.body)?.schema.as_deref()) {
        let missing: Vec<_> =
            app.tagger.labels().iter().filter(|label| !project.has_label(label)).cloned().collect();
        if !missing.is_empty() {
            log::warn!(
                "the Label Studio project lacks these labels, so it won't get them: {}",
                missing.join(", ")
            );
        }
    }
    Ok(Json(json!({"model_version": model_version(&app)})))
}

/// A name that changes when the model is retrained.
fn model_version(app: &App) -> String {
    let digest = Sha256::digest(
        serde_json::to_vec(&(app.tagger.card(), app.tagger.config())).unwrap_or_default(),
    );
    format!("hanspan-{:08x}", u32::from_be_bytes([digest[0], digest[1], digest[2], digest[3]]))
}

fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T, Failure> {
    Ok(serde_json::from_slice(body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body))?)
}

/// A JSON answer that keeps its request's place until the client has read it.
fn respond(answer: &impl Serialize, place: Place) -> Result<Response, Failure> {
    struct Unsent {
        json: Vec<u8>,
        _place: Place,
    }
    impl AsRef<[u8]> for Unsent {
        fn as_ref(&self) -> &[u8] {
            &self.json
        }
    }
    let body = Bytes::from_owner(Unsent { json: serde_json::to_vec(answer)?, _place: place });
    Ok(([(header::CONTENT_TYPE, "application/json")], body).into_response())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_openapi_description_lists_every_path_and_this_version() {
        let description: Value = serde_json::from_str(OPENAPI).unwrap();
        let paths = description["paths"].as_object().unwrap();
        assert!(paths.len() == PATHS.len() && PATHS.iter().all(|&path| paths.contains_key(path)));
        assert_eq!(description["info"]["version"], env!("CARGO_PKG_VERSION"));
    }
}
