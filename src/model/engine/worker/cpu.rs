//! Makes sure that the CPU can run the engine, and picks the widest code that it can.

use crate::error::{Error, Result};

#[cfg(target_arch = "x86_64")]
macro_rules! missing {
    ($($feature:tt),*) => {
        [$(($feature, std::arch::is_x86_feature_detected!($feature))),*]
            .into_iter()
            .filter_map(|(name, present)| (!present).then_some(name))
            .collect::<Vec<&str>>()
    };
}

/// Must come before any call into llama.cpp, which would otherwise die of an illegal instruction.
pub fn check() -> Result<()> {
    #[cfg(target_arch = "x86_64")]
    let missing = missing!("avx2", "fma", "f16c", "bmi2");
    #[cfg(target_arch = "aarch64")]
    let missing = if std::arch::is_aarch64_feature_detected!("neon") { Vec::new() } else { vec!["neon"] };
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    let missing = vec!["avx2 or neon"];
    if missing.is_empty() {
        return Ok(());
    }
    Err(Error::new(format!("this CPU lacks instructions that the engine needs: {}", missing.join(", ").to_uppercase()))
        .hint("In a virtual machine, pass the host's CPU through. Otherwise use a model on a server."))
}

/// Returns the name of the instructions in use.
pub fn choose_backend(avx2_only: bool) -> &'static str {
    #[cfg(avx512_backend)]
    if !avx2_only
        && missing!("avx512f", "avx512cd", "avx512vl", "avx512dq", "avx512bw", "avx512vbmi", "avx512vnni").is_empty()
    {
        super::ffi::use_avx512_backend();
        return "AVX-512";
    }
    let _ = avx2_only;
    super::ffi::built_in_instructions()
}
