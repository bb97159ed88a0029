//! Tables and numbers in Markdown.

use std::borrow::Borrow;

/// Nothing, if there are no rows.
pub(crate) fn table(
    caption: &str,
    head: &[impl Borrow<str>],
    rows: impl Iterator<Item = Vec<String>>,
) -> String {
    let body: String = rows
        .map(|cells| format!("| {} |\n", cells.join(" | ")))
        .collect();
    if body.is_empty() {
        return body;
    }
    format!(
        "\n{caption}\n\n| {} |\n|{}\n{body}",
        head.join(" | "),
        "---|".repeat(head.len())
    )
}

/// Rounded, with its thousands grouped.
pub(crate) fn whole(value: f64) -> String {
    let mut text = format!("{value:.0}");
    for comma in (1..text.len()).rev().skip(2).step_by(3) {
        text.insert(comma, ',');
    }
    text
}

#[cfg(test)]
mod tests {
    #[test]
    fn thousands_are_grouped() {
        let texts = [61.4, 999.0, 999.6, 43_000.0, 1_234_567.0].map(super::whole);
        assert_eq!(texts, ["61", "999", "1,000", "43,000", "1,234,567"]);
    }
}
