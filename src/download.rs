//! Fetching files into the user's cache.

use std::{
    env,
    fs::{self, File},
    io::{self, Read, Write},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;
use ureq::{
    Agent, Proxy,
    tls::{RootCerts, TlsConfig},
};

use crate::{Error, ErrorKind, Result};

const MAX_BYTES: u64 = 16 << 30;

/// Where downloads are kept: `HANSPAN_CACHE`, or `hanspan` in the user's cache folder.
pub fn cache_dir() -> PathBuf {
    match env::var_os("HANSPAN_CACHE") {
        Some(folder) if !folder.is_empty() => folder.into(),
        _ => dirs::cache_dir().unwrap_or_else(|| ".cache".into()).join("hanspan"),
    }
}

/// Downloads `url`. `destination` appears only when the file is whole and has the given hash.
///
/// A 404 is `ErrorKind::Io(NotFound)`.
pub fn fetch(url: &str, destination: &Path, sha256: Option<&str>) -> Result<()> {
    fetch_through(Proxy::try_from_env(), url, destination, sha256)
}

fn fetch_through(
    proxy: Option<Proxy>,
    url: &str,
    destination: &Path,
    sha256: Option<&str>,
) -> Result<()> {
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange; the files are public")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(provider)
        .build();
    let agent: Agent = Agent::config_builder()
        .tls_config(tls)
        .proxy(proxy)
        .user_agent(concat!("hanspan/", env!("CARGO_PKG_VERSION")))
        .timeout_connect(Some(Duration::from_secs(20)))
        .timeout_per_read(Some(Duration::from_secs(120)))
        .build()
        .new_agent();
    let response = agent.get(url).call().map_err(|error| {
        let kind = match &error {
            ureq::Error::StatusCode(404) => io::ErrorKind::NotFound,
            _ => io::ErrorKind::Other,
        };
        Error::new(ErrorKind::Io(kind), format!("could not download {url}: {error}"))
    })?;
    let body = response.into_body();
    let name = destination.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes} {eta}")
        .expect("the template is valid");
    let progress = body
        .content_length()
        .map_or_else(ProgressBar::no_length, ProgressBar::new)
        .with_style(style)
        .with_message(name)
        .with_finish(ProgressFinish::AndClear);
    let reader = body.into_with_config().limit(MAX_BYTES).reader();
    save(progress.wrap_read(reader), url, destination, sha256)
}

/// As [`fetch`], from a local file.
pub(crate) fn copy(source: &Path, destination: &Path, sha256: Option<&str>) -> Result<()> {
    let file = File::open(source).map_err(Error::io(source))?;
    save(file, &source.display().to_string(), destination, sha256)
}

fn save(mut from: impl Read, origin: &str, destination: &Path, sha256: Option<&str>) -> Result<()> {
    let folder = destination.parent().unwrap_or(Path::new("."));
    fs::create_dir_all(folder).map_err(Error::io(folder))?;
    let mut partial = NamedTempFile::new_in(folder).map_err(Error::io(folder))?;
    let (mut hasher, mut buffer) = (Sha256::new(), vec![0; 1 << 16]);
    loop {
        let count = match from.read(&mut buffer) {
            Ok(0) => break,
            Ok(count) => count,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            Err(error) => {
                let message = format!("could not read all of {origin}: {error}");
                let kind = match error.kind() {
                    // Callers take a broken pipe to mean that their own reader has had enough.
                    io::ErrorKind::BrokenPipe => io::ErrorKind::ConnectionReset,
                    kind => kind,
                };
                return Err(Error::new(ErrorKind::Io(kind), message));
            }
        };
        if sha256.is_some() {
            hasher.update(&buffer[..count]);
        }
        partial.write_all(&buffer[..count]).map_err(Error::io(destination))?;
    }
    let found = hex(&hasher.finalize());
    if let Some(expected) = sha256.filter(|expected| !expected.eq_ignore_ascii_case(&found)) {
        return Err(Error::input(format!("{origin} has SHA-256 {found}, not {expected}"))
            .with_help("that copy is damaged or another version, and was not kept; try another"));
    }
    partial.as_file().sync_all().map_err(Error::io(destination))?;
    partial.persist(destination).map_err(|failure| Error::io(destination)(failure.error))?;
    Ok(())
}

/// A digest in lower-case hexadecimal.
pub(crate) fn hex(digest: &[u8]) -> String {
    digest.iter().map(|byte| format!("{byte:02x}")).collect()
}

#[cfg(test)]
mod tests {
    use std::{
        io::{BufRead, BufReader},
        net::TcpListener,
        thread,
    };

    use super::*;

    const ABC: &str = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";

    /// Fetches from a loopback server that gives one answer, and returns every file left behind.
    fn fetch_answer(status: &str, length: usize, body: &str) -> (Result<()>, Vec<String>) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/file", listener.local_addr().unwrap());
        let answer = format!("HTTP/1.1 {status}\r\nContent-Length: {length}\r\n\r\n{body}");
        thread::spawn(move || {
            let (mut stream, _) = listener.accept().unwrap();
            BufReader::new(&stream).lines().find(|line| line.as_ref().unwrap().is_empty());
            stream.write_all(answer.as_bytes()).unwrap();
        });
        let folder = tempfile::tempdir().unwrap();
        let result = fetch_through(None, &url, &folder.path().join("file"), Some(ABC));
        let files = fs::read_dir(&folder).unwrap();
        (result, files.map(|file| fs::read_to_string(file.unwrap().path()).unwrap()).collect())
    }

    #[test]
    fn a_file_with_the_right_hash_is_kept() {
        let (result, files) = fetch_answer("200 OK", 3, "abc");
        result.unwrap();
        assert_eq!(files, ["abc"]);
    }

    #[test]
    fn a_broken_connection_is_not_taken_for_closed_output() {
        struct Broken;
        impl Read for Broken {
            fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
                Err(io::ErrorKind::BrokenPipe.into())
            }
        }
        let folder = tempfile::tempdir().unwrap();
        let error = save(Broken, "a mirror", &folder.path().join("file"), None).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Io(io::ErrorKind::ConnectionReset));
    }

    #[test]
    fn a_wrong_cut_or_missing_file_leaves_nothing() {
        for (status, length, body, kind) in [
            ("200 OK", 3, "abd", ErrorKind::Input),
            ("200 OK", 9, "abc", ErrorKind::Io(io::ErrorKind::UnexpectedEof)),
            ("404 Not Found", 0, "", ErrorKind::Io(io::ErrorKind::NotFound)),
        ] {
            let (result, files) = fetch_answer(status, length, body);
            assert_eq!(result.unwrap_err().kind(), kind);
            assert!(files.is_empty());
        }
    }
}
