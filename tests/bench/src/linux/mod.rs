//! One program in three parts: the supervisor, the worker that it starts, and the peers' browser.
//! A wrong answer panics the worker, so that no figure stands for work that was not done.

mod bench;
mod bridge;
mod broker;
mod browser;
mod floor;
mod http;
mod measure;
mod oidc_agent;
mod payload;
mod procfs;
mod program;
mod rows;
mod server;
mod supervisor;
mod table;
mod tls;
mod user;

use std::env;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::time::Instant;

use rustix::fs::{Advice, fadvise};

use self::bench::Bench;
use self::rows::{ROWS, Row};

/// Where `brokerctl` and `brokerd` are.
const PRODUCT_VARIABLE: &str = "BROKER_TEST_BIN";

pub(crate) fn main() -> ExitCode {
    let mut words = env::args();
    if words.next().is_some_and(|name| name.ends_with(browser::NAME)) {
        browser::approve(&words.next().expect("a URL to open"));
        return ExitCode::SUCCESS;
    }
    let (quick, names): (Vec<_>, Vec<_>) = words.partition(|word| word == "--quick");
    if let Some(unknown) = names.iter().find(|name| !ROWS.iter().any(|row| row.name == **name)) {
        return usage(unknown);
    }
    let product = env::var_os(PRODUCT_VARIABLE).map_or_else(build_product, PathBuf::from);
    let product = std::path::absolute(product).unwrap();
    let Some(folder) = env::var_os(supervisor::FOLDER_VARIABLE) else {
        forget_pages(&product);
        return supervisor::run_worker(&product);
    };
    let chosen = |row: &&Row| names.is_empty() || names.iter().any(|name| name == row.name);
    run(&Bench::new(folder.into(), product, !quick.is_empty()), ROWS.iter().filter(chosen));
    ExitCode::SUCCESS
}

fn usage(word: &str) -> ExitCode {
    let is_help = matches!(word, "-h" | "--help");
    if !is_help {
        eprintln!("There is no row or option `{word}`.\n");
    }
    eprintln!("Usage: [{PRODUCT_VARIABLE}=FOLDER] cargo benchmark [--quick] [ROW]...\n\nRows:");
    for row in ROWS {
        eprintln!("  {:<14}{}", row.name, row.about);
    }
    ExitCode::from(if is_help { 0 } else { 2 })
}

fn build_product() -> PathBuf {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let status = Command::new(root.join("packaging/build-binaries")).status().unwrap();
    assert!(status.success(), "cannot build brokerctl and brokerd");
    root.join(env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into())).join("dist/bin")
}

/// A file that has just been written is cached in larger pieces, and starts a tenth sooner than one
/// that is read from the disk, as the peers' are and a user's will be.
fn forget_pages(product: &Path) {
    for name in ["brokerctl", "brokerd"] {
        let file = File::open(product.join(name)).expect(name);
        file.sync_all().unwrap();
        fadvise(&file, 0, None, Advice::DontNeed).unwrap();
    }
}

fn run<'a>(bench: &Bench, rows: impl Iterator<Item = &'a Row>) {
    let start = Instant::now();
    println!("{}\n\n{}", procfs::describe_machine(), table::HEAD);
    for row in rows {
        for line in (row.run)(bench) {
            println!("| `{}` {line}", row.name);
        }
    }
    println!();
    for program in bench.missing() {
        println!("- {} is missing. Install it with `{}`.", program.name, program.install);
    }
    if bench.is_quick() || cfg!(debug_assertions) {
        println!("- A quick or unoptimized run shows that the benchmark works, and no more.");
    }
    eprintln!("Measured {} in {:.0?}.", bench.product().display(), start.elapsed());
}
