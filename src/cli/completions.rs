//! `hanspan completions`.

use clap::CommandFactory;
use clap_complete::Shell;
use hanspan::Result;

/// Print a shell's completion script
#[derive(clap::Args)]
pub struct Args {
    /// The shell to write it for
    shell: Shell,
}

pub fn run(args: Args) -> Result<()> {
    // The generator panics when a write fails, so it writes to memory.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut super::Cli::command(), "hanspan", &mut script);
    super::print(String::from_utf8_lossy(&script).trim_end())
}
