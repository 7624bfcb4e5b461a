//! Memory: the size of stacks, and how readily mimalloc gives back what is freed. The binary and the Python package each
//! make it their allocator.

/// Planning recurses over a statement. Only the pages that it touches take memory.
pub const STACK_BYTES: usize = 256 << 20;

/// `mi_option_purge_delay`, which the bindings do not name.
const PURGE_DELAY: libmimalloc_sys::mi_option_t = 15;
const DEFAULT_MILLIS: std::ffi::c_long = 1000;

const SMALL_LIMIT: usize = 1 << 30;
const LARGE_LIMIT: usize = 3 << 30;

/// Keeps freed memory for ten seconds, not one: faulting it in again took a tenth of a series of loads. That adds up
/// to 400 MB to the peak, so it needs a large limit, or none. Under a small limit, freed memory goes back almost at
/// once, since even one second would add half the limit.
///
/// Call it before any thread starts. `MIMALLOC_PURGE_DELAY` overrides the delay.
pub fn tune_for(memory_limit: Option<usize>) {
    let is_small = memory_limit.is_some_and(|limit| limit < SMALL_LIMIT);
    let millis = match memory_limit {
        Some(0..SMALL_LIMIT) => 50,
        Some(SMALL_LIMIT..LARGE_LIMIT) => DEFAULT_MILLIS,
        _ => 10 * DEFAULT_MILLIS,
    };
    // SAFETY: they read and write a global setting, and no other thread runs yet.
    unsafe {
        if libmimalloc_sys::mi_option_get(PURGE_DELAY) == DEFAULT_MILLIS {
            libmimalloc_sys::mi_option_set(PURGE_DELAY, millis);
        }
    }
    #[cfg(target_os = "linux")]
    if is_small {
        // A huge page makes 2 MB resident for the first byte that is touched, which adds about 150 MB to the peak.
        // Nothing but that peak depends on the call, so its failure is ignored.
        // SAFETY: this request takes no pointer.
        unsafe { libc::prctl(libc::PR_SET_THP_DISABLE, 1usize, 0usize, 0usize, 0usize) };
    }
}
