#![allow(unsafe_code, reason = "the clock and the calls about processes have no safe form")]

use std::collections::HashMap;
use std::ffi::OsString;
use std::os::windows::ffi::OsStringExt;
use std::os::windows::io::{AsRawHandle, HandleOrNull, OwnedHandle};
use std::path::PathBuf;
use std::time::Duration;

use broker_proto::platform::security::check;
use keyring_core::Entry;
use keyring_core::api::CredentialStoreApi;
use windows_sys::Wdk::System::Threading::{NtQueryInformationProcess, ProcessBasicInformation};
use windows_sys::Win32::System::SystemInformation::GetTickCount64;
use windows_sys::Win32::System::Threading::{
    OpenProcess, PROCESS_BASIC_INFORMATION, PROCESS_NAME_WIN32, PROCESS_QUERY_LIMITED_INFORMATION,
    QueryFullProcessImageNameW,
};

/// What a keyring that does not answer is likely to be doing.
pub(crate) const KEYRING_WAIT: &str = "Credential Manager may be hung";

/// A clock that never steps, and counts sleep.
pub(crate) fn uptime() -> Duration {
    // SAFETY: it takes nothing.
    Duration::from_millis(unsafe { GetTickCount64() })
}

pub(crate) fn executable(pid: u32) -> Option<PathBuf> {
    let (process, mut path) = (open_process(pid)?, [0; 1024]);
    let (handle, mut length) = (process.as_raw_handle(), path.len() as u32);
    // SAFETY: the handle is open, and the buffer has the length that is given.
    check(unsafe {
        QueryFullProcessImageNameW(handle, PROCESS_NAME_WIN32, path.as_mut_ptr(), &mut length)
    })
    .ok()?;
    Some(OsString::from_wide(path.get(..length as usize)?).into())
}

pub(crate) fn parent(pid: u32) -> Option<u32> {
    let (process, mut facts) = (open_process(pid)?, PROCESS_BASIC_INFORMATION::default());
    // SAFETY: the handle is open, and the buffer has the size that is given.
    let status = unsafe {
        NtQueryInformationProcess(
            process.as_raw_handle(),
            ProcessBasicInformation,
            (&raw mut facts).cast(),
            size_of_val(&facts) as u32,
            std::ptr::null_mut(),
        )
    };
    facts.InheritedFromUniqueProcessId.try_into().ok().filter(|_| status == 0)
}

pub(super) fn open_process(pid: u32) -> Option<OwnedHandle> {
    // SAFETY: it takes no pointer, and returns null or a handle that is ours.
    let process = unsafe {
        HandleOrNull::from_raw_handle(OpenProcess(PROCESS_QUERY_LIMITED_INFORMATION, 0, pid))
    };
    process.try_into().ok()
}

/// The library's default would let the key roam to the user's other machines.
pub(crate) fn keyring_entry(service: &str, user: &str) -> keyring_core::Result<Option<Entry>> {
    let local = HashMap::from([("persistence", "Local")]);
    windows_native_keyring_store::Store::new()?.build(service, user, Some(&local)).map(Some)
}
