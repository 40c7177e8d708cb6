//! Users and access lists, in their text forms: SID strings and SDDL.

#![allow(unsafe_code, reason = "the standard library has no security calls")]

use std::ffi::c_void;
use std::io;
use std::os::windows::io::{AsRawHandle, BorrowedHandle, FromRawHandle, OwnedHandle};
use std::path::Path;
use std::ptr::null_mut;

use widestring::{U16CStr, U16CString};
use windows_sys::Win32::Foundation::{HANDLE, LocalFree, WIN32_ERROR};
use windows_sys::Win32::Security::Authorization::{
    ConvertSecurityDescriptorToStringSecurityDescriptorW, ConvertSidToStringSidW,
    ConvertStringSecurityDescriptorToSecurityDescriptorW, GetSecurityInfo, SDDL_REVISION_1,
    SE_FILE_OBJECT, SetNamedSecurityInfoW,
};
use windows_sys::Win32::Security::{
    DACL_SECURITY_INFORMATION, GetSecurityDescriptorDacl, GetSecurityDescriptorOwner,
    GetTokenInformation, OWNER_SECURITY_INFORMATION, PROTECTED_DACL_SECURITY_INFORMATION, PSID,
    SECURITY_ATTRIBUTES, SECURITY_MAX_SID_SIZE, TOKEN_QUERY, TOKEN_USER, TokenUser,
};
use windows_sys::Win32::Storage::FileSystem::CreateDirectoryW;
use windows_sys::Win32::System::Threading::{GetCurrentProcess, OpenProcessToken};
use windows_sys::core::{BOOL, PWSTR};

/// The user that this process runs as.
pub fn current_user() -> io::Result<String> {
    // SAFETY: it takes nothing, and its pseudo-handle needs no closing.
    user_of(unsafe { GetCurrentProcess() })
}

/// The user that another process runs as.
pub fn process_user(process: BorrowedHandle<'_>) -> io::Result<String> {
    user_of(process.as_raw_handle())
}

fn user_of(process: HANDLE) -> io::Result<String> {
    #[repr(C)]
    struct Answer(TOKEN_USER, [u8; SECURITY_MAX_SID_SIZE as usize]);

    let (mut token, mut length) = (null_mut(), 0);
    let mut answer = Answer(TOKEN_USER::default(), [0; _]);
    // SAFETY: the token is ours once opened. The answer is aligned and has room for the longest
    // SID, and the SID that it points to lies within it.
    unsafe {
        check(OpenProcessToken(process, TOKEN_QUERY, &mut token))?;
        let _close = OwnedHandle::from_raw_handle(token);
        let (buffer, size) = ((&raw mut answer).cast(), size_of::<Answer>() as u32);
        check(GetTokenInformation(token, TokenUser, buffer, size, &mut length))?;
        sid_text(answer.0.User.Sid)
    }
}

/// An owner and an access list.
#[derive(Debug)]
pub struct Descriptor(Local);

impl Descriptor {
    /// This user's alone, as is all that is made in it, whatever the parent folder allows.
    pub fn private_folder() -> io::Result<Self> {
        let user = current_user()?;
        Self::parse(&format!("O:{user}D:P(A;OICI;FA;;;{user})"))
    }

    pub fn parse(sddl: &str) -> io::Result<Self> {
        let (sddl, mut descriptor) = (U16CString::from_str_truncate(sddl), null_mut());
        // SAFETY: the text ends in a zero, and the result has a place to go.
        check(unsafe {
            ConvertStringSecurityDescriptorToSecurityDescriptorW(
                sddl.as_ptr(),
                SDDL_REVISION_1,
                &mut descriptor,
                null_mut(),
            )
        })?;
        Ok(Self(Local(descriptor)))
    }

    /// What an open file, folder or pipe has now.
    pub fn of(object: BorrowedHandle<'_>) -> io::Result<Self> {
        let mut descriptor = null_mut();
        // SAFETY: the handle is open, and each part may be left out when the whole is asked for.
        check_code(unsafe {
            GetSecurityInfo(
                object.as_raw_handle(),
                SE_FILE_OBJECT,
                OWNER_SECURITY_INFORMATION | DACL_SECURITY_INFORMATION,
                null_mut(),
                null_mut(),
                null_mut(),
                null_mut(),
                &mut descriptor,
            )
        })?;
        Ok(Self(Local(descriptor)))
    }

    pub fn owner(&self) -> io::Result<String> {
        let (mut owner, mut is_default) = (null_mut(), 0);
        // SAFETY: the descriptor is valid, and the SID lies within it.
        unsafe {
            check(GetSecurityDescriptorOwner(self.0.0, &mut owner, &mut is_default))?;
            if owner.is_null() { Err(io::Error::other("it has no owner")) } else { sid_text(owner) }
        }
    }

    /// Without the flag that only records whether inheritance was ever worked out.
    pub fn access_list(&self) -> io::Result<String> {
        let mut text = null_mut();
        // SAFETY: the descriptor is valid, and the text is ours once the call has succeeded.
        unsafe {
            check(ConvertSecurityDescriptorToStringSecurityDescriptorW(
                self.0.0,
                SDDL_REVISION_1,
                DACL_SECURITY_INFORMATION,
                &mut text,
                null_mut(),
            ))?;
            Ok(take_text(text).replacen("AI(", "(", 1))
        }
    }

    /// Gives a folder this access list and no other, and passes it on to what the folder holds.
    pub fn impose_on(&self, folder: &Path) -> io::Result<()> {
        let (folder, mut list, mut is_present, mut is_default) = (wide(folder)?, null_mut(), 0, 0);
        // SAFETY: the path ends in a zero, and the list lies within the descriptor, which is valid.
        unsafe {
            check(GetSecurityDescriptorDacl(
                self.0.0,
                &mut is_present,
                &mut list,
                &mut is_default,
            ))?;
            check_code(SetNamedSecurityInfoW(
                folder.as_ptr(),
                SE_FILE_OBJECT,
                DACL_SECURITY_INFORMATION | PROTECTED_DACL_SECURITY_INFORMATION,
                null_mut(),
                null_mut(),
                list,
                null_mut(),
            ))
        }
    }

    pub(super) fn create_folder(&self, path: &Path) -> io::Result<()> {
        let path = wide(path)?;
        let attributes = SECURITY_ATTRIBUTES {
            nLength: size_of::<SECURITY_ATTRIBUTES>() as u32,
            lpSecurityDescriptor: self.0.0,
            bInheritHandle: 0,
        };
        // SAFETY: the path ends in a zero, and the descriptor outlives the call.
        check(unsafe { CreateDirectoryW(path.as_ptr(), &attributes) })
    }
}

/// The result of a Win32 call that returns zero when it fails.
pub fn check(succeeded: BOOL) -> io::Result<()> {
    if succeeded == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

fn check_code(code: WIN32_ERROR) -> io::Result<()> {
    if code == 0 { Ok(()) } else { Err(io::Error::from_raw_os_error(code as i32)) }
}

/// In the `\\?\` form, which may be longer than 260 characters. The parent folder has to exist.
fn wide(path: &Path) -> io::Result<U16CString> {
    let path = super::one_spelling(&std::path::absolute(path)?);
    U16CString::from_os_str(path).map_err(io::Error::other)
}

/// Memory that a Win32 call allocated for us.
#[derive(Debug)]
struct Local(*mut c_void);

impl Drop for Local {
    fn drop(&mut self) {
        // SAFETY: it came from `LocalAlloc`, and nothing else frees it.
        unsafe { LocalFree(self.0) };
    }
}

/// # Safety
/// `sid` points to a valid SID.
unsafe fn sid_text(sid: PSID) -> io::Result<String> {
    let mut text = null_mut();
    // SAFETY: the caller vouches for the SID, and the text is ours once the call has succeeded.
    unsafe { check(ConvertSidToStringSidW(sid, &mut text)).map(|()| take_text(text)) }
}

/// # Safety
/// `text` ends in a zero, came from `LocalAlloc`, and is not used again.
unsafe fn take_text(text: PWSTR) -> String {
    let _free = Local(text.cast());
    // SAFETY: the caller vouches for it.
    unsafe { U16CStr::from_ptr_str(text) }.to_string_lossy()
}
