fn main() -> std::process::ExitCode {
    interpreter::run().into()
}
