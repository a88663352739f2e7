//! The calls into llama.cpp that its Rust wrapper lacks. All `unsafe` in the engine is here.
#![expect(unsafe_code)]

use std::ffi::{CStr, c_char, c_void};
use std::sync::OnceLock;

use llama_cpp_sys_2 as sys;

use crate::error::Error;

static FIRST_ERROR: OnceLock<String> = OnceLock::new();

/// Silences llama.cpp's log, keeping its first error, which is the one that names the cause.
pub fn capture_errors() {
    unsafe extern "C" fn keep(level: sys::ggml_log_level, text: *const c_char, _: *mut c_void) {
        if level == sys::GGML_LOG_LEVEL_ERROR && !text.is_null() {
            // SAFETY: llama.cpp passes a terminated string that lives for this call.
            FIRST_ERROR.get_or_init(|| unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned());
        }
    }
    // SAFETY: the callback is a plain function and uses no user data.
    unsafe { sys::llama_log_set(Some(keep), std::ptr::null_mut()) }
}

pub fn first_error() -> Error {
    let line = FIRST_ERROR.get().map_or("llama.cpp gave no reason", String::as_str);
    // Lines begin with the name of a C function.
    let reason = line.split_once(": ").filter(|(name, _)| !name.contains(' ')).map_or(line, |(_, reason)| reason);
    Error::new(crate::text::summary(reason.trim_start_matches("error loading model: "), 300))
}

/// What the default back end was compiled for.
pub fn built_in_instructions() -> &'static str {
    // SAFETY: these take nothing and return constants.
    match unsafe {
        (sys::ggml_cpu_has_avx2() & sys::ggml_cpu_has_fma() & sys::ggml_cpu_has_f16c(), sys::ggml_cpu_has_neon())
    } {
        (1, _) => "AVX2",
        (_, 1) => "NEON",
        _ => "no vector instructions",
    }
}

/// Swaps the default CPU back end for the copy that `build.rs` makes. The CPU must have AVX-512.
#[cfg(avx512_backend)]
pub fn use_avx512_backend() {
    unsafe extern "C" {
        fn ggml_backend_cpu_reg_avx512() -> sys::ggml_backend_reg_t;
    }
    // SAFETY: no model or context exists yet to hold the default back end, and both registries are static.
    unsafe {
        sys::ggml_backend_unload(sys::ggml_backend_cpu_reg());
        sys::ggml_backend_register(ggml_backend_cpu_reg_avx512());
    }
}
