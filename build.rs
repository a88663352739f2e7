//! Adds an AVX-512 copy of llama.cpp's CPU back end beside the AVX2 one, to be chosen at run time.
//!
//! llama.cpp can only do this with shared libraries, and we ship one file. So its own compile
//! commands are run again with wider instructions, and the result is sealed into one object that
//! exports a single renamed symbol.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;
use std::{env, fs, thread};

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

/// `worker/cpu.rs` checks for these before it uses the copy. AMX is probed by llama.cpp itself.
const WIDE_FLAGS: &str = "-mavx512f -mavx512cd -mavx512vl -mavx512dq -mavx512bw -mavx512vbmi -mavx512vnni \
    -mamx-tile -mamx-int8 -DGGML_AVX512 -DGGML_AVX512_VBMI -DGGML_AVX512_VNNI -DGGML_AMX_TILE -DGGML_AMX_INT8";

const CONSTRUCTORS: &[u8] = b".init_array";

fn main() -> Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(avx512_backend)");
    let is = |name: &str, value: &str| env::var(name).is_ok_and(|found| found == value);
    let Some(llama) = env::var_os("DEP_LLAMA_ROOT") else { return Ok(()) };
    if !(is("CARGO_CFG_TARGET_ARCH", "x86_64") && is("CARGO_CFG_TARGET_OS", "linux")) {
        return Ok(());
    }
    let out = PathBuf::from(env::var("OUT_DIR")?);
    match wide_backend(Path::new(&llama), &out) {
        Ok(()) => {
            println!("cargo::rustc-link-search=native={}", out.display());
            println!("cargo::rustc-link-lib=static=ggml-cpu-avx512");
            println!("cargo::rustc-cfg=avx512_backend");
        }
        Err(cause) => println!("cargo::warning=the engine will use AVX2 only: {cause}"),
    }
    Ok(())
}

fn wide_backend(llama: &Path, out: &Path) -> Result<()> {
    let all: Vec<serde_json::Value> = serde_json::from_slice(&fs::read(llama.join("build/compile_commands.json"))?)?;
    let commands =
        all.iter().filter_map(|entry| entry["command"].as_str()).filter(|line| line.contains("ggml-cpu.dir"));
    let mut objects = Vec::new();
    let mut compilations = Vec::new();
    for (number, line) in commands.enumerate() {
        let mut words = shlex::split(line).ok_or("unreadable compile command")?;
        let object = out.join(format!("{number}.o"));
        let output = words.iter().position(|word| word == "-o").ok_or("no -o in a compile command")?;
        words[output + 1] = object.display().to_string();
        words.extend(WIDE_FLAGS.split_whitespace().map(str::to_owned));
        // Unique symbols cannot be made local, and would be shared with the AVX2 copy.
        words.push("-fno-gnu-unique".into());
        compilations.push(words);
        objects.push(object);
    }
    run_in_parallel(compilations)?;

    let (merged, archive) = (out.join("avx512.o"), out.join("libggml-cpu-avx512.a"));
    run(tool("LD", "ld").args(["-r", "--force-group-allocation", "-o"]).arg(&merged).args(&objects))?;
    if fs::read(&merged)?.windows(CONSTRUCTORS.len()).any(|window| window == CONSTRUCTORS) {
        return Err("its AVX-512 code has constructors, which would run on every CPU".into());
    }
    run(tool("OBJCOPY", "objcopy")
        .args(["--redefine-sym", "ggml_backend_cpu_reg=ggml_backend_cpu_reg_avx512"])
        .args(["--keep-global-symbol", "ggml_backend_cpu_reg_avx512"])
        .arg(&merged))?;
    run(tool("AR", "ar").arg("crsD").arg(&archive).arg(&merged))
}

fn run_in_parallel(commands: Vec<Vec<String>>) -> Result<()> {
    let jobs = env::var("NUM_JOBS").ok().and_then(|jobs| jobs.parse().ok()).unwrap_or(1);
    let queue = Mutex::new(commands);
    let work = || -> Result<()> {
        while let Some(words) = queue.lock().ok().and_then(|mut queue| queue.pop()) {
            run(Command::new(&words[0]).args(&words[1..]))?;
        }
        Ok(())
    };
    thread::scope(|scope| {
        let workers: Vec<_> = (0..jobs).map(|_| scope.spawn(work)).collect();
        workers.into_iter().try_for_each(|worker| worker.join().map_err(|_| "a compile thread panicked")?)
    })
}

fn tool(variable: &str, default: &str) -> Command {
    Command::new(env::var_os(variable).unwrap_or_else(|| default.into()))
}

#[expect(clippy::disallowed_methods, reason = "a build script runs the compiler")]
fn run(command: &mut Command) -> Result<()> {
    let output = command.output()?;
    if output.status.success() {
        return Ok(());
    }
    let complaint = String::from_utf8_lossy(&output.stderr);
    Err(format!("{:?} failed: {}", command.get_program(), complaint.lines().next().unwrap_or_default()).into())
}
