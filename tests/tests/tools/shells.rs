//! Presses Tab in real shells, inside tmux.

use broker_tests::{Output, Sandbox, eventually};

use crate::logged_in;

#[tokio::test]
#[ignore = "needs tmux, bash, zsh and fish"]
async fn tab_completes_a_command_and_a_grant_s_name() {
    let (_server, sandbox) = logged_in().await;
    let token = sandbox.token("work").await;
    for (shell, setup) in [
        ("bash --norc", "source <(brokerctl completions bash)"),
        ("zsh -f", "autoload compinit; compinit -u; source <(brokerctl completions zsh)"),
        ("fish --no-config", "brokerctl completions fish | source"),
    ] {
        let terminal = Terminal(&sandbox, format!("{}.sock", &shell[..3]));
        terminal.tmux(&["new-session", "-d", "-x", "200", shell]).await;
        terminal.tmux(&["send-keys", &format!("{setup}; printf 'set%s\\n' up"), "Enter"]).await;
        terminal.shows("setup").await;
        terminal.tmux(&["send-keys", "brokerctl tok", "Tab", "wo", "Tab", "Enter"]).await;
        terminal.shows(&token).await;
    }
}

/// A tmux server of its own, on a socket in the sandbox.
struct Terminal<'a>(&'a Sandbox, String);

impl Terminal<'_> {
    async fn tmux(&self, args: &[&str]) -> String {
        Output::of(self.0.command("tmux").args(["-S", &self.1]).args(args)).await.success().stdout
    }

    async fn shows(&self, text: &str) {
        eventually(text, async || self.tmux(&["capture-pane", "-p"]).await.contains(text)).await;
    }
}

impl Drop for Terminal<'_> {
    fn drop(&mut self) {
        let _ = self.0.command("tmux").into_std().args(["-S", &self.1, "kill-server"]).status();
    }
}
