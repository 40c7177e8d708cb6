//! What every edit of a person's file promises.

use std::fs;
use std::path::PathBuf;

use broker_tests::Sandbox;

use crate::read;

const CONNECT: [&str; 2] = ["connect", "https://mcp.example.com/mcp"];
const GEMINI: &str = ".gemini/settings.json";
const TEXT: &str = "\u{feff}// mine\r\n{\r\n\t\"theme\": \"dark\", // at night\r\n\
    \t\"mcpServers\": {\r\n\t\t\"a\": { \"command\": \"a\", \
    \"env\": { \"KEY\": \"hunter2\" } },\r\n\t},\r\n}";

fn with_settings() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write(GEMINI, TEXT);
    sandbox
}

fn connect(more: &[&'static str]) -> Vec<&'static str> {
    [&CONNECT, more].concat()
}

fn backups(sandbox: &Sandbox) -> Vec<PathBuf> {
    let mut files = sandbox.files();
    files.retain(|file| file.parent().unwrap().ends_with("backups"));
    files
}

#[tokio::test]
async fn a_backup_is_kept_and_disconnect_gives_back_the_same_bytes() {
    let sandbox = with_settings();
    let output = sandbox.run_with_input(&CONNECT, "y").await.success().says("backups");
    assert!(!output.stdout.contains("hunter2"));
    assert!(read(&sandbox, GEMINI).contains("\r\n\t\t\"example\": {\r\n\t\t\t\"command\""));
    assert_eq!(read(&sandbox, &backups(&sandbox)[0]), TEXT);

    sandbox.run(&["disconnect", "example", "--yes"]).await.success();
    assert_eq!(read(&sandbox, GEMINI), TEXT);
    assert_eq!(backups(&sandbox).len(), 2);
    assert_eq!(fs::read_dir(sandbox.home().join(".gemini")).unwrap().count(), 1);
}

#[tokio::test]
async fn the_five_newest_backups_of_each_file_stay() {
    let sandbox = Sandbox::new();
    let text = |version| format!("{{\"version\": {version}}}");
    for version in 0..8 {
        let file = if version == 0 { "rare/mcp.json" } else { "busy/mcp.json" };
        sandbox.write(file, text(version));
        sandbox.run(&connect(&["--file", file, "--yes"])).await.success();
    }
    let mut kept: Vec<_> = backups(&sandbox).iter().map(|file| read(&sandbox, file)).collect();
    kept.sort();
    assert_eq!(kept, [0, 3, 4, 5, 6, 7].map(text));
}

#[tokio::test]
async fn nothing_is_written_without_a_yes() {
    let sandbox = with_settings();
    sandbox.run(&CONNECT).await.exits(2).prints("+ example").says("--yes");
    sandbox.run_with_input(&CONNECT, "").await.exits(1);
    sandbox.run_with_input(&CONNECT, "no").await.exits(1);
    let change = sandbox.run(&connect(&["--dry-run", "--yes", "--json"])).await.success().json();
    assert_eq!((&change["name"], change["old"].is_null()), (&"example".into(), true));
    assert_eq!((read(&sandbox, GEMINI), backups(&sandbox)), (TEXT.into(), Vec::new()));
}

#[tokio::test]
async fn a_file_that_changes_while_the_person_reads_is_left_as_it_is() {
    let sandbox = with_settings();
    fs::create_dir(sandbox.home().join(".cursor")).unwrap();
    let mut running = sandbox.spawn(&CONNECT);
    while !running.line().await.starts_with("Gemini") {}
    for file in [GEMINI, ".cursor/mcp.json"] {
        sandbox.write(file, "{ }");
    }
    running.send("y").await;
    running.finish().await.exits(1).says("changed meanwhile");
    for file in [GEMINI, ".cursor/mcp.json"] {
        assert_eq!(read(&sandbox, file), "{ }");
    }
    assert!(backups(&sandbox).is_empty());
}

#[tokio::test]
async fn a_broken_file_is_left_as_it_is_and_holds_up_no_other() {
    let sandbox = with_settings();
    for (content, cause) in
        [(&b"{\n\"mcpServers\": {,}\n}"[..], "line 2"), (b"\xff\xfe{\0}\0", "not UTF-8")]
    {
        let path = sandbox.write(".cursor/mcp.json", content);
        sandbox.run(&connect(&["--yes"])).await.exits(1).says("mcp.json").says(cause);
        assert_eq!(fs::read(path).unwrap(), content);
        assert!(read(&sandbox, GEMINI).contains("\"example\""));
    }
}

#[tokio::test]
async fn nothing_is_written_when_no_backup_can_be() {
    let sandbox = with_settings();
    fs::write(sandbox.broker_home().path().join("backups"), "").unwrap();
    sandbox.run(&connect(&["--yes"])).await.exits(1).says("no backup");
    assert_eq!(read(&sandbox, GEMINI), TEXT);
}

#[cfg(unix)]
#[tokio::test]
async fn links_and_permissions_are_kept() {
    use std::os::unix::fs::{PermissionsExt, symlink};

    let sandbox = Sandbox::new();
    let (real, link) = (sandbox.write("dotfiles/mcp.json", "{}"), sandbox.home().join("link.json"));
    symlink("dotfiles/mcp.json", &link).unwrap();
    let set_mode = |mode| fs::set_permissions(&real, fs::Permissions::from_mode(mode)).unwrap();
    let mode = |path: PathBuf| path.metadata().unwrap().permissions().mode() & 0o777;
    let args = connect(&["--file", "link.json", "--yes"]);

    set_mode(0o440);
    sandbox.run(&args).await.exits(1).says("read-only");
    set_mode(0o640);
    sandbox.run(&args).await.success();
    assert!(link.is_symlink() && read(&sandbox, &real).contains("\"example\""));
    assert_eq!((mode(link.clone()), mode(backups(&sandbox).remove(0))), (0o640, 0o600));

    fs::remove_file(&real).unwrap();
    sandbox.run(&args).await.exits(1).says("neither a file");
    assert!(link.is_symlink());
}
