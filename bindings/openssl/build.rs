//! Compiles the one C function, and keeps the library mapped once it is loaded.

fn main() {
    println!("cargo::rerun-if-changed=src/variadic.c");
    cc::Build::new().file("src/variadic.c").compile("variadic");

    // Threads that outlive the provider still run its destructors, which wipe their key pools.
    // Apple's loader never unmaps a library that has thread-locals.
    let cfg = |name| std::env::var(format!("CARGO_CFG_{name}")).unwrap_or_default();
    if cfg("TARGET_FAMILY") == "unix" && cfg("TARGET_VENDOR") != "apple" {
        println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    }
}
