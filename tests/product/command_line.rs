//! What every command shares: exit codes, messages and completions.

use crate::binary::Folder;

#[test]
fn an_unknown_command_is_a_usage_error() {
    assert_eq!(Folder::new().run(&["tag"]).says(2, &["error:", "Usage:"]).stdout, "");
}

#[test]
fn completions_cover_the_commands() {
    for shell in ["bash", "zsh", "fish", "powershell"] {
        assert!(Folder::new().run(&["completions", shell]).ok().contains("completions"));
    }
}
