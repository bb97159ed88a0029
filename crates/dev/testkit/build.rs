//! Passes on which sanitizers are in use, because stable Rust cannot ask with `cfg`.

fn main() {
    let sanitizers = std::env::var("CARGO_CFG_SANITIZE").unwrap_or_default();
    println!("cargo::rustc-env=SANITIZERS={sanitizers}");
    println!("cargo::rerun-if-changed=build.rs");
}
