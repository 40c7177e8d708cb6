//! Shows the edits, asks, and writes them. A file that has a problem holds up no other.

use std::io::{self, BufRead, Read, Write};

use broker_client::proto::text::{printable, shell_word};
use serde_json::{Value, json};

use super::bridge::{VARIABLES, command_line, url_of};
use super::catalog::Place;
use super::document::{Edit, Entry, Slot};
use super::settings::Settings;
use crate::failure::{Exit, Failure, Outcome};
use crate::output::{Colour, note, paint, print, print_json, takes_colour};

const MAX_ANSWER_BYTES: u64 = 1024;

#[derive(Clone, Copy, Debug, clap::Args)]
pub(crate) struct ReviewArgs {
    /// Do not ask
    #[arg(long, short)]
    pub(crate) yes: bool,
    /// Show the changes, and make none
    #[arg(long, short = 'n')]
    pub(crate) dry_run: bool,
    /// Show each change as a line of JSON
    #[arg(long)]
    json: bool,
}

#[derive(Debug)]
pub(crate) struct Review {
    args: ReviewArgs,
    /// Each file with its new text.
    pending: Vec<(Settings, String)>,
    shown: bool,
    exit: Exit,
}

impl Review {
    pub(crate) fn new(args: ReviewArgs) -> Self {
        Self { args, pending: Vec::new(), shown: false, exit: Exit::Done }
    }

    /// The files that can be read. Hosts that share one through a link get it once.
    pub(crate) fn read(&mut self, places: Vec<Place>) -> Vec<Settings> {
        let mut seen = std::collections::HashSet::new();
        let real = |place: &Place| place.path.canonicalize().unwrap_or_else(|_| place.path.clone());
        places
            .into_iter()
            .filter(|place| seen.insert((real(place), place.layout.key)))
            .filter_map(|place| Settings::read(place).map_err(|failure| self.fail(failure)).ok())
            .collect()
    }

    pub(crate) fn fail(&mut self, failure: Failure) {
        self.exit = failure.report();
    }

    /// Shows edits and queues them.
    pub(crate) fn propose(&mut self, settings: Settings, edits: &[Edit]) -> Result<(), Failure> {
        let place = settings.place.clone();
        if self.queue(settings, edits) { self.show(&place, edits) } else { Ok(()) }
    }

    /// Returns whether there is something to write.
    pub(crate) fn queue(&mut self, settings: Settings, edits: &[Edit]) -> bool {
        if edits.is_empty() {
            return false;
        }
        let edited = settings.edited(edits).map_err(|failure| self.fail(failure));
        edited.map(|text| self.pending.push((settings, text))).is_ok()
    }

    pub(crate) fn show(&mut self, place: &Place, edits: &[Edit]) -> Result<(), Failure> {
        self.shown = true;
        let (host, file) = (place.layout.title, place.path.to_string_lossy());
        if self.args.json {
            return edits.iter().try_for_each(|Edit { slot, old, new }| {
                let (old, new) = (old.as_ref().map(summary), new.as_ref().map(summary));
                print_json(
                    &json!({"host": host, "file": file, "name": slot.name, "old": old, "new": new}),
                )
            });
        }
        let mut lines = format!("{host}: {}", printable(&file));
        for Edit { slot, old, new } in edits {
            for (sign, colour, entry) in [('-', Colour::Red, old), ('+', Colour::Green, new)] {
                if let Some(entry) = entry {
                    let line = printable(&format!("  {sign} {}: {}", label(slot), summary(entry)));
                    lines += "\n";
                    lines += &paint(takes_colour(&io::stdout()), colour, &line);
                }
            }
        }
        print(lines)
    }

    /// Whether to go on and write. `idle` is what to say when there is nothing to do.
    pub(crate) fn is_approved(&self, idle: &str) -> Result<bool, Failure> {
        match self.args {
            _ if !self.shown && self.exit == Exit::Done => note(idle),
            _ if !self.shown => {}
            ReviewArgs { dry_run: true, .. } => note("Nothing was changed: this is a dry run."),
            ReviewArgs { yes: true, .. } => return Ok(true),
            _ => match ask("Make these changes?") {
                Some(true) => return Ok(true),
                Some(false) => return Err(Failure::failed("nothing was changed")),
                None => {
                    return Err(Failure::usage("nothing was changed, as stdin gave no answer")
                        .with_hint("run this again with --yes"));
                }
            },
        }
        Ok(false)
    }

    pub(crate) fn write(&mut self) {
        for (settings, text) in std::mem::take(&mut self.pending) {
            let host = settings.place.layout.title;
            match settings.write(&text) {
                Ok(Some(backup)) => note(printable(&format!(
                    "{host}: changed; restart it. The old file is at {}",
                    backup.display()
                ))),
                Ok(None) => note(format_args!("{host}: written; restart it.")),
                Err(failure) => self.fail(failure),
            }
        }
    }

    /// Asks and writes.
    pub(crate) fn finish(mut self, idle: &str) -> Outcome {
        if self.is_approved(idle)? {
            self.write();
        }
        Ok(self.exit)
    }

    pub(crate) fn exit(&self) -> Exit {
        self.exit
    }
}

/// `None` when stdin has ended.
pub(crate) fn ask(question: &str) -> Option<bool> {
    let _ = write!(io::stderr(), "{question} [y/N] ");
    let mut answer = String::new();
    if io::stdin().lock().take(MAX_ANSWER_BYTES).read_line(&mut answer).unwrap_or(0) == 0 {
        note("");
        return None;
    }
    Some(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}

pub(crate) fn label(slot: &Slot) -> String {
    match &slot.table[..] {
        [_, project, _] => format!("{} (in {project})", slot.name),
        _ => slot.name.clone(),
    }
}

/// What an entry runs or calls, without the values that may be secrets.
fn summary(entry: &Entry) -> String {
    let Some(words) = command_line(entry) else {
        return shown_url(url_of(entry).unwrap_or_default());
    };
    let env = entry.get("env").and_then(Value::as_object).into_iter().flatten();
    let env = env.map(|(name, value)| match value.as_str() {
        Some(path) if VARIABLES.contains(&name.as_str()) => format!("{name}={}", shell_word(path)),
        _ => format!("{name}=…"),
    });
    let previous = [""].into_iter().chain(words.iter().copied());
    let words = previous.zip(&words).map(|(flag, word)| match flag {
        "--header" | "-H" => format!("'{}: …'", word.split(':').next().unwrap_or_default()),
        "--static-oauth-client-info" | "--authorize-param" => "…".into(),
        _ if word.starts_with("--header=") => "--header=…".into(),
        _ if word.contains("://") => shown_url(word),
        _ => shell_word(word).into(),
    });
    env.chain(words).collect::<Vec<_>>().join(" ")
}

pub(crate) fn shown_url(url: &str) -> String {
    url.split_once('?').map_or(url.into(), |(base, _)| format!("{base}?…"))
}
