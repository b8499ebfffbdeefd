//! The `ca-tool` binary.

#![forbid(unsafe_code)]

fn main() -> std::process::ExitCode {
    ca_tool::main()
}
