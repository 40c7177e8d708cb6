use std::fs;
use std::os::unix::fs::symlink;

use super::*;
use crate::support::*;
use crate::versions::{Installation, OLD, new};

#[tokio::test]
#[ignore = "needs root and systemd"]
async fn the_service_follows_an_upgrade_that_removes_the_old_files() {
    with_systemd(async |sandbox| {
        let server = log_in(sandbox).await;
        let older = Installation::new(sandbox, "100% $odd/Cellar/oauth-broker/1", OLD).await;
        let newer = Installation::new(sandbox, "100% $odd/Cellar/oauth-broker/2", &new()).await;
        let link = sandbox.home().join("100% $odd/bin");
        symlink(&older.folder, &link).unwrap();
        older.run(&["service", "install"]).await;
        let mut host = Host::start(sandbox).await;

        fs::remove_dir_all(&older.folder).unwrap();
        fs::remove_file(&link).unwrap();
        symlink(&newer.folder, &link).unwrap();
        assert_eq!(newer.daemon().await["version"], new());
        assert_service_serves(sandbox).await;
        host.assert_tool_works().await;
        assert_login_kept(&server, sandbox).await;
    })
    .await;
}

#[tokio::test]
#[ignore = "needs root and systemd"]
async fn of_two_installations_the_services_one_stays() {
    with_systemd(async |sandbox| {
        let server = log_in(sandbox).await;
        let older = Installation::new(sandbox, "old", OLD).await;
        let newer = Installation::new(sandbox, "new", &new()).await;
        for (owner, version) in [(&older, OLD), (&newer, &new())] {
            owner.run(&["service", "install"]).await;
            let daemon = owner.daemon().await;
            assert_eq!(daemon["version"], version);
            assert_eq!([older.daemon().await, newer.daemon().await], [daemon.clone(), daemon]);
        }
        sandbox.stop_daemon().await;
        assert_eq!(older.daemon().await["version"], new());
        assert_login_kept(&server, sandbox).await;
    })
    .await;
}

#[tokio::test]
#[ignore = "needs root and systemd"]
async fn a_service_whose_programs_are_gone_blocks_nobody() {
    with_systemd(async |sandbox| {
        let server = log_in(sandbox).await;
        let removed = Installation::new(sandbox, "removed", OLD).await;
        removed.run(&["service", "install"]).await;
        systemctl(&["stop", SERVICE_UNIT]).await.success();
        fs::remove_dir_all(&removed.folder).unwrap();
        assert_login_kept(&server, sandbox).await;
        install(sandbox).await;
    })
    .await;
}
