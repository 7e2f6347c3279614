//! `hanspan serve`

use std::time::Duration;

use clap::builder::RangedU64ValueParser;
use hanspan::{
    Result,
    serve::{self, Settings},
};

use super::args::{EncodingArgs, ModelArgs};

/// Answer HTTP requests, and show a page to try the model on
#[derive(clap::Args)]
pub struct Args {
    /// The address to listen on; 0.0.0.0 lets other computers in
    #[arg(long, env = "HANSPAN_HOST", default_value_t = Settings::default().host)]
    host: String,
    /// The port to listen on; 0 takes any free one
    #[arg(long, env = "HANSPAN_PORT", default_value_t = Settings::default().port)]
    port: u16,
    /// Require this key. Prefer the environment variable: other users can see a command line
    #[arg(long, value_name = "KEY", env = "HANSPAN_API_KEY", hide_env_values = true)]
    api_key: Option<String>,
    #[command(flatten)]
    text: EncodingArgs,
    #[command(flatten)]
    model: ModelArgs,
    #[command(flatten)]
    limits: Limits,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Limits")]
struct Limits {
    /// Refuse a larger request body with 413
    #[arg(long, value_name = "BYTES", value_parser = positive(), default_value_t = Settings::default().max_body)]
    max_body: usize,
    /// Refuse with 429 while this many requests are in progress
    #[arg(long, value_name = "N", value_parser = positive(), default_value_t = Settings::default().max_queue)]
    max_queue: usize,
    /// Gather waiting requests into batches of up to this many characters
    #[arg(long, value_name = "N", value_parser = positive(), default_value_t = Settings::default().batch_tokens)]
    batch_tokens: usize,
    /// Give up on a request after this long, with 504
    #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u64).range(1..=86_400))]
    #[arg(default_value_t = Settings::default().timeout.as_secs())]
    timeout: u64,
}

fn positive() -> RangedU64ValueParser<usize> {
    (1..=u64::from(u32::MAX)).into()
}

pub fn run(args: Args) -> Result<()> {
    let Args { host, port, api_key, text, model, limits } = args;
    let Limits { max_body, max_queue, batch_tokens, timeout } = limits;
    let timeout = Duration::from_secs(timeout);
    serve::run(
        model.tagger(text.encoding)?,
        Settings { host, port, api_key, max_body, max_queue, batch_tokens, timeout },
    )
}
