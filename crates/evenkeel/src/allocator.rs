//! The memory allocator, and its one setting.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// `mi_option_purge_delay`, which the bindings do not name.
const PURGE_DELAY: libmimalloc_sys::mi_option_t = 15;
const DEFAULT_MILLIS: std::ffi::c_long = 1000;

/// Keeps freed memory for ten seconds, not one. Faulting it in again took a tenth of a series of loads.
///
/// Call it before any thread starts. `MIMALLOC_PURGE_DELAY` overrides it.
pub fn keep_freed_memory() {
    // SAFETY: they read and write a global setting, and no other thread runs yet.
    unsafe {
        if libmimalloc_sys::mi_option_get(PURGE_DELAY) == DEFAULT_MILLIS {
            libmimalloc_sys::mi_option_set(PURGE_DELAY, 10 * DEFAULT_MILLIS);
        }
    }
}
