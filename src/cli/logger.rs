//! Notes, warnings and errors, on standard error.

use std::io::Write;

use anstyle::AnsiColor;
use hanspan::terminal::printable;
use log::{Level, LevelFilter, Log, Metadata, Record};

struct Logger;

pub fn install(quiet: bool) {
    if log::set_logger(&Logger).is_ok() {
        log::set_max_level(if quiet { LevelFilter::Warn } else { LevelFilter::Info });
    }
}

impl Log for Logger {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.target().starts_with("hanspan")
    }

    fn log(&self, record: &Record) {
        if !self.enabled(record.metadata()) {
            return;
        }
        let (red, yellow) = (AnsiColor::Red.on_default(), AnsiColor::Yellow.on_default());
        let mut lines = match record.level() {
            Level::Error => format!("{red}error:{red:#} "),
            Level::Warn => format!("{yellow}warning:{yellow:#} "),
            _ => String::new(),
        };
        // Messages quote users' files.
        for line in record.args().to_string().split('\n') {
            lines.extend([&*printable(line), "\n"]);
        }
        // If standard error is closed, there is nowhere left to complain.
        let _ = anstream::stderr().write_all(lines.as_bytes());
    }

    fn flush(&self) {}
}
