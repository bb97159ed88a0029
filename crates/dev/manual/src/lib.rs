//! Makes a doctest of every Rust block in the README and under `docs/`.

macro_rules! pages {
    ($($module:ident: $file:literal,)*) => {
        $(
            #[cfg(doctest)]
            #[doc = include_str!(concat!("../../../../docs/", $file))]
            mod $module {}
        )*

        #[test]
        fn every_page_is_listed() {
            let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../../../docs");
            for entry in std::fs::read_dir(folder).unwrap() {
                let name = entry.unwrap().file_name().into_string().unwrap();
                let listed = [$($file),*].contains(&name.as_str());
                assert!(listed || !name.ends_with(".md"), "add {name} to `pages!`");
            }
        }
    };
}

#[cfg(doctest)]
#[doc = include_str!("../../../../README.md")]
mod readme {}

pages! {
    architecture: "architecture.md",
    async_use: "async.md",
    examples: "examples.md",
    from_java: "from-java.md",
    from_rust: "from-rust.md",
    guarantees: "guarantees.md",
    lanes: "lanes.md",
    observability: "observability.md",
    overload: "overload.md",
    performance: "performance.md",
    recipes: "recipes.md",
    running: "running.md",
    sizing: "sizing.md",
    testing: "testing.md",
    timers: "timers.md",
}
