use std::time::Duration;

/// How long a test waits for something that should happen at once, on a loaded machine.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Awaits `future`, and panics with `what` if that takes longer than [`PATIENCE`].
pub async fn within<T>(what: &str, future: impl Future<Output = T>) -> T {
    let outcome = tokio::time::timeout(PATIENCE, future).await;
    outcome.unwrap_or_else(|_| panic!("gave up waiting for {what}"))
}

/// Polls until `holds` does, for changes that announce themselves in no other way.
pub async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    within(what, async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    })
    .await;
}
