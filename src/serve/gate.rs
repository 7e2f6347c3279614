//! What every request passes first: access, a place in the queue, the body's limit, and the clock.

use std::{
    future::poll_fn,
    pin::Pin,
    sync::Arc,
    time::{Duration, Instant},
};

use axum::{
    body::{Body, Bytes, HttpBody},
    extract::{Request, State},
    http::{Method, header, request::Parts},
    middleware::Next,
    response::{IntoResponse, Response},
};
use tokio::{sync::OwnedSemaphorePermit, time::timeout};

use super::{App, access::PUBLIC, failure::Failure};

/// How long to read on after a refusal. Closing on unread data would reset the connection and lose the answer.
const LINGER: Duration = Duration::from_secs(2);

/// A place in the queue. All that holds a request's memory holds its place too, which bounds the total.
pub type Place = Arc<OwnedSemaphorePermit>;

/// An accepted POST request.
#[derive(Clone)]
pub struct Admitted {
    pub body: Bytes,
    pub place: Place,
}

pub async fn pass(State(app): State<Arc<App>>, request: Request, next: Next) -> Response {
    let (started, limit) = (Instant::now(), app.settings.timeout);
    let (parts, mut body) = request.into_parts();
    let (uri, awaits_leave) = (parts.uri.clone(), parts.headers.contains_key(header::EXPECT));
    let outcome = timeout(limit, admit(&app, parts, &mut body, next))
        .await
        .unwrap_or(Err(Failure::TimedOut(limit)));
    if outcome.is_err() && !awaits_leave {
        let _ = timeout(LINGER, async { while let Some(Ok(_)) = chunk(&mut body).await {} }).await;
    }
    let response = outcome.into_response();
    app.metrics.count_request(uri.path(), response.status().as_u16(), started.elapsed());
    response
}

async fn admit(
    app: &App,
    mut parts: Parts,
    body: &mut Body,
    next: Next,
) -> Result<Response, Failure> {
    app.access.check(parts.uri.path(), &parts.headers)?;
    // GET requests need no place, so that a busy server still answers its health checks.
    if parts.method == Method::POST && !PUBLIC.contains(&parts.uri.path()) {
        let limit = app.settings.max_body;
        if body.size_hint().lower() > limit as u64 {
            return Err(Failure::TooLarge(limit));
        }
        let place = Arc::clone(&app.places).try_acquire_owned().map_err(|_| Failure::Overloaded)?;
        let mut bytes = Vec::new();
        while let Some(chunk) = chunk(body).await {
            let chunk = chunk.map_err(|error| Failure::Malformed(error.to_string()))?;
            if bytes.len() + chunk.len() > limit {
                return Err(Failure::TooLarge(limit));
            }
            bytes.extend_from_slice(&chunk);
        }
        parts.extensions.insert(Admitted { body: bytes.into(), place: Arc::new(place) });
    }
    Ok(next.run(Request::from_parts(parts, Body::empty())).await)
}

async fn chunk(body: &mut Body) -> Option<Result<Bytes, axum::Error>> {
    let frame = poll_fn(|context| Pin::new(&mut *body).poll_frame(context)).await?;
    Some(frame.map(|frame| frame.into_data().unwrap_or_default()))
}
