//! Who may use the server.

use std::net::{IpAddr, SocketAddr};

use axum::http::{HeaderMap, header, uri::Authority};
use sha2::{Digest, Sha256};

use super::failure::Failure;
use crate::{Error, Result};

/// Paths that tell nothing about the model.
pub const PUBLIC: [&str; 3] = ["/", "/health", "/openapi.json"];

pub enum Access {
    /// Whoever has the key with this digest. Comparing digests keeps the time taken from telling the key.
    Key(Vec<u8>),
    /// Whoever calls this computer by its own name. A web page could otherwise reach a loopback server by
    /// pointing its own domain at 127.0.0.1.
    Local,
    Anyone,
}

impl Access {
    pub fn new(key: Option<&str>, address: SocketAddr) -> Result<Self> {
        match key.map(str::trim) {
            Some(key) if key.is_empty() || !key.bytes().all(|byte| byte.is_ascii_graphic()) => Err(
                Error::usage("the API key is empty, or holds characters that a header can't carry")
                    .with_help(
                        "use ASCII letters, digits and punctuation in --api-key or HANSPAN_API_KEY",
                    ),
            ),
            Some(key) => Ok(Self::Key(Sha256::digest(key).to_vec())),
            None if address.ip().is_loopback() => Ok(Self::Local),
            None => {
                log::warn!(
                    "anyone who can reach {address} can use the model; set HANSPAN_API_KEY to require a key"
                );
                Ok(Self::Anyone)
            }
        }
    }

    pub fn check(&self, path: &str, headers: &HeaderMap) -> Result<(), Failure> {
        let value = |name| headers.get(name).map(|value| value.to_str().unwrap_or_default());
        match self {
            _ if PUBLIC.contains(&path) => Ok(()),
            Self::Key(digest) => {
                let key = value(header::AUTHORIZATION).and_then(presented_key);
                key.filter(|key| Sha256::digest(key)[..] == digest[..])
                    .map(drop)
                    .ok_or(Failure::Unauthorized)
            }
            Self::Local if value(header::HOST).is_some_and(|host| !is_local(host)) => {
                Err(Failure::ForeignHost)
            }
            Self::Local | Self::Anyone => Ok(()),
        }
    }
}

fn is_local(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let name = authority.host().to_ascii_lowercase();
        name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
            || name == "localhost"
            || name == "host.docker.internal"
    })
}

/// A bearer token, or the password of Basic authentication, which is all that Label Studio can send.
fn presented_key(authorization: &str) -> Option<Vec<u8>> {
    let (scheme, credentials) = authorization.split_once(' ')?;
    match scheme.to_ascii_lowercase().as_str() {
        "bearer" => Some(credentials.trim().into()),
        "basic" => {
            base64(credentials.trim())?.splitn(2, |&byte| byte == b':').nth(1).map(Vec::from)
        }
        _ => None,
    }
}

fn base64(text: &str) -> Option<Vec<u8>> {
    const ALPHABET: &str = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    let sextets: Vec<usize> = text
        .trim_end_matches('=')
        .chars()
        .map(|char| ALPHABET.find(char))
        .collect::<Option<_>>()?;
    let byte = |pair: &[usize], index: usize| (((pair[0] << 6) | pair[1]) >> (4 - 2 * index)) as u8;
    Some(
        sextets
            .chunks(4)
            .flat_map(|group| group.windows(2).zip(0..).map(|(pair, index)| byte(pair, index)))
            .collect(),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_key_is_a_bearer_token_or_a_basic_password() {
        assert_eq!(presented_key("bearer a:b").unwrap(), b"a:b");
        for (encoded, password) in [("dTpw", "p"), ("dTpwOg==", "p:"), ("dTpwOnE=", "p:q")] {
            assert_eq!(presented_key(&format!("Basic {encoded}")).unwrap(), password.as_bytes());
        }
        assert_eq!(presented_key("Basic d!"), None);
    }

    #[test]
    fn only_this_computers_names_are_local() {
        assert!(["localhost:8080", "127.0.0.1", "[::1]:80"].into_iter().all(is_local));
        assert!(!["localhost.example", "127.0.0.1.example:8080", ""].into_iter().any(is_local));
    }

    #[test]
    fn an_empty_key_does_not_open_the_server() {
        assert!(Access::new(Some(" "), ([127, 0, 0, 1], 0).into()).is_err());
    }
}
