//! Loads a `hanspan serve` on this computer, and prints its throughput and latency.
//!
//! `cargo run --release --example load -- texts.txt --port 8080`

use std::{
    collections::BTreeMap,
    net::Ipv4Addr,
    path::PathBuf,
    sync::atomic::{AtomicUsize, Ordering},
    thread,
    time::{Duration, Instant},
};

use clap::Parser;
use hanspan::{
    Error, Result,
    corpus::{self, Encoding},
};
use serde_json::{Value, json};

/// Each client posts one text to /predict on 127.0.0.1, waits for the answer, and posts the next
#[derive(Parser)]
struct Args {
    /// A text a line, or JSON Lines with a `text` field
    texts: PathBuf,
    #[arg(long, default_value_t = 8080)]
    port: u16,
    #[arg(long, default_value_t = 64, value_parser = clap::value_parser!(u16).range(1..=1024))]
    clients: u16,
    /// Stop after this many requests [default: one for each text]
    #[arg(long)]
    requests: Option<usize>,
    /// Stop after this many seconds, even if requests remain
    #[arg(long, default_value_t = 60, value_parser = clap::value_parser!(u64).range(1..=3600))]
    seconds: u64,
}

struct Sample {
    /// `None` if no answer came.
    status: Option<u16>,
    chars: usize,
    took: Duration,
}

fn main() -> Result<()> {
    let args = Args::parse();
    let file = corpus::read_text(&args.texts, Encoding::default())?;
    let bodies: Vec<(String, usize)> = (file.lines())
        .map(|line| {
            let record: Value = serde_json::from_str(line).unwrap_or_default();
            let text = record["text"].as_str().unwrap_or(line);
            (json!({"inputs": text}).to_string(), text.chars().count())
        })
        .collect();
    if bodies.is_empty() {
        return Err(Error::input("there are no texts").in_file(&args.texts));
    }

    let url = format!("http://{}:{}/predict", Ipv4Addr::LOCALHOST, args.port);
    let (started, limit, next) =
        (Instant::now(), Duration::from_secs(args.seconds), AtomicUsize::new(0));
    let client = || {
        let config =
            ureq::Agent::config_builder().proxy(None).max_redirects(0).http_status_as_error(false);
        let agent = config.timeout_global(Some(limit)).build().new_agent();
        let mut samples = Vec::new();
        loop {
            let index = next.fetch_add(1, Ordering::Relaxed);
            if index >= args.requests.unwrap_or(bodies.len()) || started.elapsed() >= limit {
                return samples;
            }
            let ((body, chars), sent) = (&bodies[index % bodies.len()], Instant::now());
            let answer = agent.post(&url).content_type("application/json").send(body);
            let status = answer.and_then(|mut answer| {
                answer.body_mut().read_to_vec().map(|_| answer.status().as_u16())
            });
            samples.push(Sample { status: status.ok(), chars: *chars, took: sent.elapsed() });
        }
    };
    let samples: Vec<Sample> = thread::scope(|scope| {
        let clients: Vec<_> = (0..args.clients).map(|_| scope.spawn(client)).collect();
        clients.into_iter().flat_map(|client| client.join().expect("clients don't panic")).collect()
    });
    report(&samples, started.elapsed().as_secs_f64());
    Ok(())
}

fn report(samples: &[Sample], seconds: f64) {
    let mut counts = BTreeMap::<_, usize>::new();
    samples.iter().for_each(|sample| *counts.entry(sample.status).or_default() += 1);
    for (status, count) in counts {
        println!(
            "{}: {count}",
            status.map_or("no answer".into(), |status| format!("status {status}"))
        );
    }
    let mut answered: Vec<_> = samples.iter().filter(|sample| sample.status == Some(200)).collect();
    answered.sort_by_key(|sample| sample.took);
    let chars: usize = answered.iter().map(|sample| sample.chars).sum();
    let (text_rate, char_rate) = (answered.len() as f64 / seconds, chars as f64 / seconds);
    println!("{text_rate:.1} texts/s, {char_rate:.0} characters/s over {seconds:.2} s");
    for percent in [50, 99] {
        if let Some(sample) = answered.get(answered.len() * percent / 100) {
            println!("p{percent}: {:.1?}", sample.took);
        }
    }
}
