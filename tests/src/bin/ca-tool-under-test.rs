//! The `ca-tool` command.

fn main() -> std::process::ExitCode {
    ca_tool::main()
}
