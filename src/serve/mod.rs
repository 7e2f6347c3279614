//! The HTTP server: prediction with dynamic batching, Label Studio's protocol, and a page to try the model on.

mod access;
mod batcher;
mod connection;
mod failure;
mod gate;
mod label_studio;
mod metrics;
mod routes;

use std::{
    io,
    net::{SocketAddr, TcpListener},
    sync::Arc,
    time::Duration,
};

use tokio::sync::{Semaphore, oneshot};

use self::{access::Access, batcher::Batcher, connection::Connections, metrics::Metrics};
use crate::{Error, ErrorKind, Result, tagger::Tagger};

/// Connections allowed beyond the queue's length: idle ones, health checks, and those being refused.
const SPARE_CONNECTIONS: usize = 512;
/// How much longer than a request a connection may stay silent.
const IDLE_MARGIN: Duration = Duration::from_secs(5);

/// Where to listen, and the limits.
#[derive(Clone)]
pub struct Settings {
    /// The name or address to listen on.
    pub host: String,
    /// The port; 0 takes any free one.
    pub port: u16,
    /// The key that requests must present, if any.
    pub api_key: Option<String>,
    /// The largest request body, in bytes.
    pub max_body: usize,
    /// How many requests may be in progress at once.
    pub max_queue: usize,
    /// How many characters a batch gathers from waiting requests.
    pub batch_tokens: usize,
    /// How long a request may take, from its headers to its answer.
    pub timeout: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            host: "127.0.0.1".into(),
            port: 8080,
            api_key: None,
            max_body: 1 << 20,
            max_queue: 256,
            batch_tokens: 16_384,
            timeout: Duration::from_secs(60),
        }
    }
}

/// What all requests share.
struct App {
    tagger: Arc<Tagger>,
    settings: Settings,
    access: Access,
    /// One permit for each place in the queue.
    places: Arc<Semaphore>,
    batcher: Batcher,
    metrics: Arc<Metrics>,
}

/// Serves `tagger` until SIGTERM or Ctrl-C, then finishes the requests that it has accepted.
pub fn run(tagger: Tagger, settings: Settings) -> Result<()> {
    let listener = TcpListener::bind((settings.host.as_str(), settings.port)).map_err(|error| {
        let message = format!("can't listen on {}:{}: {error}", settings.host, settings.port);
        Error::new(ErrorKind::Io(error.kind()), message)
            .with_help("choose another --port or --host")
    })?;
    listener.set_nonblocking(true)?;
    let access = Access::new(settings.api_key.as_deref(), listener.local_addr()?)?;
    // A broken device should stop the start, not the first request.
    tagger.tag("北京")?;

    let (tagger, metrics) = (Arc::new(tagger), Arc::new(Metrics::default()));
    let model = Arc::clone(&tagger);
    let batcher = Batcher::start(
        move |texts| model.tag_all(texts),
        settings.batch_tokens,
        Arc::clone(&metrics),
    )?;
    let places = Arc::new(Semaphore::new(settings.max_queue));
    let app = Arc::new(App { tagger, settings, access, places, batcher, metrics });
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(serve(listener, app));
    // Nobody waits any longer for an answer that is still being written out.
    runtime.shutdown_background();
    outcome
}

async fn serve(listener: TcpListener, app: Arc<App>) -> Result<()> {
    let mut signals = Signals::new()?;
    let address: SocketAddr = listener.local_addr()?;
    let patience = app.settings.timeout + IDLE_MARGIN;
    let most = app.settings.max_queue + SPARE_CONNECTIONS;
    let connections =
        Connections::new(tokio::net::TcpListener::from_std(listener)?, most, patience);
    let (stop, stopped) = oneshot::channel::<()>();
    let server = axum::serve(connections, routes::router(app)).with_graceful_shutdown(async {
        let _ = stopped.await;
    });
    log::info!("listening on http://{address}");

    let abandon = async {
        signals.next().await;
        log::info!("finishing the accepted requests; interrupt again to stop at once");
        drop(stop);
        tokio::time::timeout(patience, signals.next()).await
    };
    tokio::select! {
        outcome = server.into_future() => Ok(outcome?),
        _ = abandon => Err(Error::new(ErrorKind::Interrupted, "stopped with connections still open")),
    }
}

/// The two ways of asking a process to stop.
#[cfg(unix)]
struct Signals(tokio::signal::unix::Signal, tokio::signal::unix::Signal);
#[cfg(windows)]
struct Signals(tokio::signal::windows::CtrlC, tokio::signal::windows::CtrlBreak);

impl Signals {
    #[cfg(unix)]
    fn new() -> io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        Ok(Self(signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?))
    }

    #[cfg(windows)]
    fn new() -> io::Result<Self> {
        Ok(Self(tokio::signal::windows::ctrl_c()?, tokio::signal::windows::ctrl_break()?))
    }

    async fn next(&mut self) {
        tokio::select! {
            _ = self.0.recv() => {}
            _ = self.1.recv() => {}
        }
    }
}
