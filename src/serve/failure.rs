//! Every way a request can fail, and the one place where that becomes a status and a JSON body.

use std::time::Duration;

use axum::{
    Json,
    http::{HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};
use serde_json::json;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Failure {
    #[error("the body is not valid JSON: {0}")]
    Malformed(String),
    #[error("the API key is missing or wrong")]
    Unauthorized,
    #[error("without an API key, the server answers only to the names of this computer")]
    ForeignHost,
    #[error("there is nothing at this path")]
    NotFound,
    #[error("this path does not take this method")]
    WrongMethod,
    #[error("the body is larger than {0} bytes")]
    TooLarge(usize),
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    LabelStudio(String),
    #[error("the queue is full")]
    Overloaded,
    #[error("the model failed: {0}")]
    Model(String),
    #[error("the request took longer than {0:?}")]
    TimedOut(Duration),
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        use StatusCode as Status;
        let (status, kind, help) = match self {
            Self::Malformed(_) => {
                (Status::BAD_REQUEST, "malformed", r#"send {"inputs": "…"}, encoded in UTF-8"#)
            }
            Self::Unauthorized => {
                (Status::UNAUTHORIZED, "unauthorized", "send the header Authorization: Bearer KEY")
            }
            Self::ForeignHost => {
                (Status::FORBIDDEN, "foreign_host", "use localhost, or start with --api-key")
            }
            Self::NotFound => (Status::NOT_FOUND, "not_found", "/openapi.json lists the paths"),
            Self::WrongMethod => {
                (Status::METHOD_NOT_ALLOWED, "wrong_method", "/openapi.json lists the methods")
            }
            Self::TooLarge(_) => {
                (Status::PAYLOAD_TOO_LARGE, "too_large", "send less at once, or raise --max-body")
            }
            Self::Invalid(_) => (
                Status::UNPROCESSABLE_ENTITY,
                "invalid",
                r#"send {"inputs": "…"} or {"inputs": ["…", "…"]}"#,
            ),
            Self::LabelStudio(_) => (
                Status::UNPROCESSABLE_ENTITY,
                "invalid",
                "start from the Named Entity Recognition template",
            ),
            Self::Overloaded => (Status::TOO_MANY_REQUESTS, "overloaded", "try again shortly"),
            Self::Model(_) => (Status::INTERNAL_SERVER_ERROR, "model", "see the server's log"),
            Self::TimedOut(_) => {
                (Status::GATEWAY_TIMEOUT, "timed_out", "send less at once, or raise --timeout")
            }
        };
        let mut response =
            (status, Json(json!({"error": self.to_string(), "kind": kind, "help": help})))
                .into_response();
        match self {
            Self::Unauthorized => response
                .headers_mut()
                .insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer")),
            Self::Overloaded => {
                response.headers_mut().insert(header::RETRY_AFTER, HeaderValue::from(1))
            }
            _ => None,
        };
        response
    }
}

impl From<serde_json::Error> for Failure {
    fn from(error: serde_json::Error) -> Self {
        if error.is_data() {
            Self::Invalid(error.to_string())
        } else {
            Self::Malformed(error.to_string())
        }
    }
}
