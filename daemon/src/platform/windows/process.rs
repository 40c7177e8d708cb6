#![allow(unsafe_code, reason = "the standard library cannot choose which handles a child inherits")]

use std::io::{self, PipeWriter};
use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle};
use std::os::windows::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::ptr::{null, null_mut};

use broker_proto::platform::security::check;
use tokio::signal::windows as signal;
use widestring::U16CString;
use windows_sys::Win32::Foundation::{CloseHandle, HANDLE_FLAG_INHERIT, SetHandleInformation};
use windows_sys::Win32::System::Console::{
    ATTACH_PARENT_PROCESS, AttachConsole, STD_ERROR_HANDLE, SetStdHandle,
};
use windows_sys::Win32::System::Diagnostics::Debug::{SEM_NOGPFAULTERRORBOX, SetErrorMode};
use windows_sys::Win32::System::Threading::{
    CREATE_BREAKAWAY_FROM_JOB, CREATE_NEW_PROCESS_GROUP, CREATE_NO_WINDOW, CreateProcessW,
    DETACHED_PROCESS, DeleteProcThreadAttributeList, EXTENDED_STARTUPINFO_PRESENT,
    GetExitCodeProcess, INFINITE, InitializeProcThreadAttributeList,
    PROC_THREAD_ATTRIBUTE_HANDLE_LIST, PROCESS_INFORMATION, STARTF_FORCEOFFFEEDBACK,
    STARTF_USESTDHANDLES, STARTUPINFOEXW, UpdateProcThreadAttribute, WaitForSingleObject,
};

use crate::platform::relaunch::relaunch;
use crate::platform::{Hook, Mode, Signal};

/// With `/V:ON`, `!BROKER_REASON!` is expanded after the line is parsed, so it stays text.
const SHELL: [&str; 5] = ["cmd", "/D", "/V:ON", "/S", "/C"];

/// The process between its start and the moment that it serves.
pub(crate) struct Startup {
    pub(in crate::platform) mode: Mode,
}

impl Startup {
    /// The daemon is not a console program, so that no window opens for it. This lets it speak in
    /// the terminal where a person has typed its name.
    pub(crate) fn join_terminal() {
        // SAFETY: it takes no pointer. It fails, harmlessly, when the parent has no console.
        unsafe { AttachConsole(ATTACH_PARENT_PROCESS) };
    }

    /// The first thing that the daemon does.
    pub(crate) fn begin(mode: Mode) -> io::Result<Self> {
        if mode == Mode::Detach {
            match relaunch(spawn_detached)? {}
        }
        // SAFETY: it takes no pointer. It keeps the memory out of crash reports.
        unsafe { SetErrorMode(SEM_NOGPFAULTERRORBOX) };
        Ok(Self { mode })
    }

    /// A folder that is some process's current one cannot be removed.
    pub(crate) fn leave_starter(&self, home: &Path) -> io::Result<()> {
        std::env::set_current_dir(home.ancestors().last().unwrap_or(home))
    }

    /// Tells the starter that the pipe is open.
    pub(crate) fn ready(self) -> io::Result<()> {
        if self.mode != Mode::Detached {
            return Ok(());
        }
        let stderr = io::stderr().lock();
        let handle = stderr.as_raw_handle();
        // SAFETY: std looks the handle up for each write, and the lock keeps writes out meanwhile.
        unsafe { check(SetStdHandle(STD_ERROR_HANDLE, null_mut())).and(check(CloseHandle(handle))) }
    }
}

/// A pipe of the host's that stayed open in the daemon would keep whoever reads it waiting for
/// ever, and a host's job ends all that is in it.
fn spawn_detached(stderr: PipeWriter) -> io::Result<impl FnOnce() -> io::Result<i32>> {
    let inherited = [stderr.as_raw_handle()];
    let mut size = 0;
    // SAFETY: given no list, it only reports the size that one needs.
    unsafe { InitializeProcThreadAttributeList(null_mut(), 1, 0, &mut size) };
    let mut list = vec![0_usize; size.div_ceil(size_of::<usize>())];
    let mut startup = STARTUPINFOEXW::default();
    startup.StartupInfo.cb = size_of_val(&startup) as u32;
    startup.StartupInfo.dwFlags = STARTF_USESTDHANDLES | STARTF_FORCEOFFFEEDBACK;
    startup.StartupInfo.hStdError = inherited[0];
    startup.lpAttributeList = list.as_mut_ptr().cast();
    // SAFETY: the list has the size that was asked for, and it and the handles outlive its use.
    unsafe {
        check(SetHandleInformation(inherited[0], HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT))?;
        check(InitializeProcThreadAttributeList(startup.lpAttributeList, 1, 0, &mut size))?;
        check(UpdateProcThreadAttribute(
            startup.lpAttributeList,
            0,
            PROC_THREAD_ATTRIBUTE_HANDLE_LIST as usize,
            inherited.as_ptr().cast(),
            size_of_val(&inherited),
            null_mut(),
            null(),
        ))?;
    }
    // A job may forbid leaving it.
    let copy = spawn_copy(&startup, CREATE_BREAKAWAY_FROM_JOB).or_else(|_| spawn_copy(&startup, 0));
    // SAFETY: the list was initialized above, and is not used again.
    unsafe { DeleteProcThreadAttributeList(startup.lpAttributeList) };
    copy.map(|copy| move || exit_code(&copy))
}

fn spawn_copy(startup: &STARTUPINFOEXW, flags: u32) -> io::Result<OwnedHandle> {
    let program = U16CString::from_os_str_truncate(std::env::current_exe()?);
    let mut line = U16CString::from_str_truncate(format!("brokerd {}", Mode::DETACHED));
    let mut copy = PROCESS_INFORMATION::default();
    // SAFETY: both texts end in a zero, the line may be written to, and the handles that come
    // back are ours.
    unsafe {
        check(CreateProcessW(
            program.as_ptr(),
            line.as_mut_ptr(),
            null(),
            null(),
            1,
            flags | DETACHED_PROCESS | CREATE_NEW_PROCESS_GROUP | EXTENDED_STARTUPINFO_PRESENT,
            null(),
            null(),
            std::ptr::from_ref(startup).cast(),
            &mut copy,
        ))?;
        CloseHandle(copy.hThread);
        Ok(OwnedHandle::from_raw_handle(copy.hProcess))
    }
}

fn exit_code(process: &OwnedHandle) -> io::Result<i32> {
    let mut code = 0;
    // SAFETY: the handle is open, and the result has a place to go.
    unsafe {
        WaitForSingleObject(process.as_raw_handle(), INFINITE);
        check(GetExitCodeProcess(process.as_raw_handle(), &mut code))?;
    }
    Ok(code.cast_signed())
}

/// A process may hold millions of handles.
pub(crate) fn descriptor_limit() -> usize {
    usize::MAX
}

/// There is nothing to check, since a pipe cannot be deleted from outside.
pub(crate) fn nudge(_pid: u32) {}

pub(crate) fn shell_command(line: &str) -> Vec<String> {
    SHELL.into_iter().chain([line]).map(str::to_owned).collect()
}

pub(crate) fn hook_command(hook: &Hook<'_>) -> Command {
    let mut command = match hook.arguments.split_last() {
        // `cmd` does not undo the quoting that other programs expect.
        Some((line, options)) if hook.program == SHELL[0] && *options == SHELL[1..] => {
            let mut shell = Hook { arguments: options, ..*hook }.as_child();
            shell.raw_arg(format!("\"{line}\""));
            shell
        }
        _ => hook.as_child(),
    };
    command.creation_flags(CREATE_NO_WINDOW);
    command
}

pub(crate) struct Signals {
    interrupt: signal::CtrlC,
    quit: signal::CtrlBreak,
    close: signal::CtrlClose,
}

impl Signals {
    pub(crate) fn new() -> io::Result<Self> {
        Ok(Self {
            interrupt: signal::ctrl_c()?,
            quit: signal::ctrl_break()?,
            close: signal::ctrl_close()?,
        })
    }

    pub(crate) async fn next(&mut self) -> Signal {
        tokio::select! {
            _ = self.interrupt.recv() => Signal::Stop,
            _ = self.quit.recv() => Signal::Stop,
            _ = self.close.recv() => Signal::Stop,
        }
    }
}
