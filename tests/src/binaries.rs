use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

/// Where the programs under test are.
#[derive(Debug)]
pub struct Binaries {
    pub brokerctl: PathBuf,
    pub brokerd: PathBuf,
    /// The stand-in for a browser.
    pub browser: PathBuf,
}

/// Builds the programs, once per process and in this program's profile. If `BROKER_TEST_BIN` names
/// a folder, `brokerctl` and `brokerd` are taken from there and nothing is built.
pub fn binaries() -> &'static Binaries {
    static BINARIES: LazyLock<Binaries> = LazyLock::new(|| {
        let own = profile_folder();
        let product = match env::var_os("BROKER_TEST_BIN") {
            Some(folder) => std::path::absolute(folder).unwrap(),
            None => {
                build(own.ends_with("release"));
                own.clone()
            }
        };
        let program =
            |folder: &Path, name| folder.join(format!("{name}{}", env::consts::EXE_SUFFIX));
        let browser = Some(program(&product, "test-browser")).filter(|path| path.is_file());
        Binaries {
            brokerctl: program(&product, "brokerctl"),
            brokerd: program(&product, "brokerd"),
            browser: browser.unwrap_or_else(|| program(&own, "test-browser")),
        }
    });
    &BINARIES
}

fn profile_folder() -> PathBuf {
    let mut folder = env::current_exe().unwrap();
    folder.pop();
    if folder.ends_with("deps") || folder.ends_with("examples") {
        folder.pop();
    }
    folder
}

fn build(release: bool) {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--quiet", "--workspace", "--bins"]).args(release.then_some("--release"));
    // Cargo sets these for the program that it runs. Build scripts watch them, and would run again.
    for (name, _) in env::vars_os() {
        let name = name.to_string_lossy();
        if name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(&*name);
        }
    }
    let status = cargo.current_dir(env!("CARGO_MANIFEST_DIR")).status().expect("cannot run cargo");
    assert!(status.success(), "cannot build brokerctl and brokerd");
}
