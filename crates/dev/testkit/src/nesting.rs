//! How deep a test may nest calls.

/// Gives `links`, or fewer under ThreadSanitizer. That keeps its own record of each thread's calls,
/// which a new stack segment does not enlarge, and it crashes when the record overflows.
pub fn nested_links(links: usize) -> usize {
    if env!("SANITIZERS").contains("thread") {
        links.min(500)
    } else {
        links
    }
}
