//! The sandbox's `BROWSER`.

use std::env;
use std::fs::File;
use std::io::Write;

use broker_tests::browser::{IDLE_VARIABLE, LOG_VARIABLE, visit};

#[tokio::main(flavor = "current_thread")]
async fn main() -> std::io::Result<()> {
    let url = env::args().nth(1).expect("usage: test-browser URL");
    if let Some(log) = env::var_os(LOG_VARIABLE) {
        File::options()
            .create(true)
            .append(true)
            .open(log)?
            .write_all(format!("{url}\n").as_bytes())?;
    }
    if env::var_os(IDLE_VARIABLE).is_none() {
        visit(&url).await;
    }
    Ok(())
}
