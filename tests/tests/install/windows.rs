//! Wine enforces no access list, so these read them back.

#![allow(unsafe_code, reason = "jobs have no safe form")]

use std::fs;
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::AsHandle;
use std::ptr::null;

use broker_client::Home;
use broker_client::proto::platform::security::{Descriptor, check, current_user};
use broker_tests::{Output, Running, Sandbox, binaries, eventually};
use interprocess::os::windows::named_pipe::{PipeListenerOptions, pipe_mode};
use interprocess::os::windows::security_descriptor::SecurityDescriptor;
use windows_sys::Win32::System::JobObjects::*;
use windows_sys::Win32::System::Threading::{OpenProcess, PROCESS_ALL_ACCESS};

use crate::support::*;

#[tokio::test]
async fn the_pipe_belongs_to_this_user_and_admits_no_other() {
    let (sandbox, me) = (Sandbox::new(), current_user().unwrap());
    sandbox.start_daemon().await;
    let mut pipe = None;
    eventually("a free instance", async || {
        pipe = fs::File::options().read(true).write(true).open(sandbox.broker_home().socket()).ok();
        pipe.is_some()
    })
    .await;
    let found = Descriptor::of(pipe.unwrap().as_handle()).unwrap();
    let wanted = Descriptor::parse(&format!("D:(A;;FA;;;{me})")).unwrap();
    assert_eq!(found.owner().unwrap(), me);
    assert_eq!(found.access_list().unwrap().replace("D:P", "D:"), wanted.access_list().unwrap());
}

#[tokio::test]
async fn a_folder_is_private_whether_it_is_made_or_found() {
    const FILE_FLAG_BACKUP_SEMANTICS: u32 = 0x0200_0000;
    let mut sandbox = Sandbox::new();
    // In a private folder, because Wine adds the parent's entries even to a protected list.
    let loose = sandbox.broker_home().path().join("loose");
    fs::create_dir(&loose).unwrap();
    Descriptor::parse("D:(A;OICI;FA;;;WD)").unwrap().impose_on(&loose).unwrap();
    sandbox.set_env(Home::VARIABLE, &loose);
    sandbox.run(&["daemon", "start"]).await.success();
    sandbox.stop_daemon().await;

    let private = Descriptor::private_folder().unwrap().access_list().unwrap();
    let trustee = |entry: &str| entry.rsplit(';').next().unwrap().to_owned();
    let me = trustee(private.trim_end_matches(')'));
    for folder in [&loose, sandbox.broker_home().path()] {
        let open =
            fs::File::options().read(true).custom_flags(FILE_FLAG_BACKUP_SEMANTICS).open(folder);
        let list = Descriptor::of(open.unwrap().as_handle()).unwrap().access_list().unwrap();
        // Wine makes a folder's list from its Unix mode, and adds the system to each.
        let mut trustees: Vec<_> = list.split_terminator(')').map(trustee).collect();
        trustees.retain(|trustee| trustee != "SY");
        assert_eq!(trustees, [me.as_str()], "{}: {list}", folder.display());
    }
}

#[test]
fn each_folder_has_one_pipe_however_it_is_spelled() {
    let parent = tempfile::tempdir().unwrap();
    let pipe = |folder: &str| Home::at(parent.path().join(folder)).socket();
    let before = pipe("a/b");
    fs::create_dir_all(parent.path().join("a/b")).unwrap();
    assert_eq!([pipe(r"A\B\"), pipe("a/./b")], [before.clone(), before.clone()]);
    assert_ne!(pipe("a/c"), before);
    assert!(before.to_str().unwrap().contains(&current_user().unwrap()));
}

#[tokio::test]
#[ignore = "needs an administrator, or Wine"]
async fn nothing_is_sent_to_a_pipe_with_another_owner() {
    let mut sandbox = Sandbox::new();
    let home = Home::at(sandbox.home().join("taken"));
    sandbox.set_env(Home::VARIABLE, home.path());
    let sddl = widestring::u16cstr!("O:BAD:(A;;FA;;;WD)");
    let _pipe = PipeListenerOptions::new()
        .path(home.socket().as_path())
        .security_descriptor(Some(SecurityDescriptor::deserialize(sddl).unwrap()))
        .create_duplex::<pipe_mode::Bytes>()
        .unwrap();
    sandbox.run(&["status"]).await.exits(1).says("served by another user");
}

#[tokio::test]
async fn the_daemon_outlives_the_job_of_the_host_that_started_it() {
    let sandbox = Sandbox::new();
    let _server = log_in(&sandbox).await;
    sandbox.stop_daemon().await;
    // It starts the daemon only once it has read its stdin.
    let mut client = sandbox.spawn(&["token", NAME, "--rejected"]);
    let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
    limits.BasicLimitInformation.LimitFlags = JOB_OBJECT_LIMIT_BREAKAWAY_OK;
    // SAFETY: the limits have the size that is given, and the handles are never closed.
    let job = unsafe {
        let job = CreateJobObjectW(null(), null());
        let (limits, size) = ((&raw const limits).cast(), size_of_val(&limits) as u32);
        check(SetInformationJobObject(job, JobObjectExtendedLimitInformation, limits, size))
            .unwrap();
        check(AssignProcessToJobObject(job, OpenProcess(PROCESS_ALL_ACCESS, 0, client.pid())))
            .unwrap();
        job
    };
    client.send("stale").await;
    // Its output would never end if the daemon had inherited those pipes.
    client.finish().await.success();
    let pid = sandbox.daemon_pid().await.unwrap();
    // SAFETY: the handle is open.
    check(unsafe { TerminateJobObject(job, 1) }).unwrap();
    assert_eq!(sandbox.start_daemon().await, pid);
}

#[tokio::test]
async fn the_daemon_has_no_console_and_says_when_it_is_a_service() {
    const GUI_SUBSYSTEM: u8 = 2;
    let image = fs::read(&binaries().brokerd).unwrap();
    let header = u32::from_le_bytes(image[0x3c..0x40].try_into().unwrap()) as usize;
    assert_eq!(image[header + 92], GUI_SUBSYSTEM);

    let sandbox = Sandbox::new();
    let brokerd = || sandbox.command(&binaries().brokerd);
    Output::of(brokerd().arg("--version")).await.success().prints("brokerd ");
    let _service = Running::spawn(brokerd().arg("--service"));
    eventually("the daemon", async || sandbox.daemon_pid().await.is_some()).await;
    sandbox.run(&["status"]).await.success().prints("a Task Scheduler service");
}

#[tokio::test]
async fn the_hook_gets_its_quotes_and_facts() {
    let sandbox = Sandbox::new();
    let seen = sandbox.home().join("seen it");
    sandbox.configure(&format!(r#"on_login_required = 'echo !BROKER_NAME!>"{}"'"#, seen.display()));
    let server = log_in(&sandbox).await;
    server.widen(&server.resource());
    sandbox.stop_daemon().await;
    sandbox.run(&["token", NAME]).await.exits(3);
    let read = || fs::read_to_string(&seen).unwrap_or_default();
    eventually("the hook", async || !read().is_empty()).await;
    assert_eq!(read().trim(), NAME);
}

#[tokio::test]
#[ignore = "needs Wine, whose Credential Manager is thrown away and can be read in the registry"]
async fn wine_keeps_the_key_in_credential_manager_and_not_roaming() {
    let sandbox = Sandbox::new();
    let mut query = sandbox.command("reg");
    Output::of(query.args(["query", r"HKCU\Software\Wine"])).await.success();
    fs::remove_file(sandbox.broker_home().config()).unwrap();
    let server = log_in(&sandbox).await;
    sandbox.stop_daemon().await;
    assert_login_kept(&server, &sandbox).await;
    assert_eq!(sandbox.run(&["status", "--json"]).await.json()["vault"]["key"], "keyring");

    let mut query = sandbox.command("reg");
    query.args(["query", r"HKCU\Software\Wine\Credential Manager", "/s", "/v", "Persist"]);
    let found = Output::of(&mut query).await.success().prints("oauth-broker").stdout;
    let persistence = found.lines().filter_map(|line| line.split("REG_DWORD").nth(1));
    const LOCAL_MACHINE: &str = "0x2";
    assert_eq!(persistence.map(str::trim).max(), Some(LOCAL_MACHINE), "{found}");
}
