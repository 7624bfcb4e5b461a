//! Stand-ins for the C library's functions. The linker prefers them, for Rust's standard library and for SQLite alike.
//!
//! Each asks `disk` whether to fail, and otherwise makes the system call. Its contract is that of the function it replaces.
#![allow(clippy::missing_safety_doc, unused_unsafe)]

use std::ffi::{CStr, OsStr, c_char, c_int, c_long, c_uint, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use libc::{AT_FDCWD, syscall};

use crate::disk::{self, Call};

fn opened(file: c_int) -> PathBuf {
    std::fs::read_link(format!("/proc/self/fd/{file}")).unwrap_or_default()
}

unsafe fn named(path: *const c_char) -> PathBuf {
    OsStr::from_bytes(unsafe { CStr::from_ptr(path) }.to_bytes()).into()
}

fn attempt(call: Call, path: impl FnOnce() -> PathBuf, make: impl FnOnce() -> c_long) -> c_long {
    match disk::before(call, path) {
        Some(error) => {
            unsafe { *libc::__errno_location() = error };
            -1
        }
        None => make(),
    }
}

macro_rules! replace {
    ($([$($name:ident)+] $parameters:tt -> $result:ty = $body:expr;)*) => {$($(
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name $parameters -> $result {
            (unsafe { $body }) as $result
        }
    )+)*};
}

replace! {
    [open open64] (path: *const c_char, flags: c_int, mode: c_uint) -> c_int =
        attempt(Call::Open, || named(path), || syscall(libc::SYS_openat, AT_FDCWD, path, flags, mode));
    [read] (file: c_int, to: *mut c_void, length: usize) -> isize =
        attempt(Call::Read, || opened(file), || syscall(libc::SYS_read, file, to, length));
    [pread pread64] (file: c_int, to: *mut c_void, length: usize, at: i64) -> isize =
        attempt(Call::Read, || opened(file), || syscall(libc::SYS_pread64, file, to, length, at));
    [write] (file: c_int, from: *const c_void, length: usize) -> isize =
        attempt(Call::Write, || opened(file), || syscall(libc::SYS_write, file, from, length));
    [pwrite pwrite64] (file: c_int, from: *const c_void, length: usize, at: i64) -> isize =
        attempt(Call::Write, || opened(file), || syscall(libc::SYS_pwrite64, file, from, length, at));
    [ftruncate ftruncate64] (file: c_int, length: i64) -> c_int =
        attempt(Call::Truncate, || opened(file), || syscall(libc::SYS_ftruncate, file, length));
    [fsync fdatasync] (file: c_int) -> c_int = attempt(Call::Sync, || opened(file), || sync(file));
    [flock] (file: c_int, how: c_int) -> c_int = attempt(Call::Lock, || opened(file), || syscall(libc::SYS_flock, file, how));
    [mkdir] (path: *const c_char, mode: c_uint) -> c_int =
        attempt(Call::MakeFolder, || named(path), || syscall(libc::SYS_mkdirat, AT_FDCWD, path, mode));
    [unlink] (path: *const c_char) -> c_int =
        attempt(Call::Remove, || named(path), || syscall(libc::SYS_unlinkat, AT_FDCWD, path, 0));
    [rename] (from: *const c_char, to: *const c_char) -> c_int =
        attempt(Call::Rename, || named(to), || syscall(libc::SYS_renameat2, AT_FDCWD, from, AT_FDCWD, to, 0));
    [getrandom] (to: *mut u8, length: usize, _flags: c_uint) -> isize = fill(std::slice::from_raw_parts_mut(to, length));
}

fn sync(file: c_int) -> c_long {
    disk::sync(|| opened(file));
    0
}

/// Hash tables take their keys from here, and the store its names.
fn fill(bytes: &mut [u8]) -> usize {
    let mut rng = fastrand::Rng::with_seed(disk::next_seed());
    rng.fill(bytes);
    bytes.len()
}
