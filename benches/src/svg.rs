//! The few SVG elements that the charts are made of.

use crate::cpu::cpu_name;

/// A picture on a white ground, so that it can be read on a dark page too. It names the CPU.
pub(crate) fn document(width: f64, height: f64, body: &str) -> String {
    let cpu = cpu_name().replace('&', "&amp;").replace('<', "&lt;");
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width}\" height=\"{height}\" \
         viewBox=\"0 0 {width} {height}\" font-family=\"Helvetica, Arial, sans-serif\" \
         font-size=\"11\" fill=\"#1f2328\">\n{}{}{body}</svg>\n",
        rect(0.0, 0.0, width, height, "#fff"),
        text(
            width - 16.0,
            28.0,
            r#"font-size="13" text-anchor="end""#,
            &cpu
        ),
    )
}

/// The name and colour of one series in a legend.
#[derive(Clone, Copy)]
pub(crate) struct Key {
    pub name: &'static str,
    pub colour: &'static str,
}

/// A title, a note and a legend, in the top 80 pixels.
pub(crate) fn heading(title: &str, note: &str, legend: &[Key]) -> String {
    let mut svg = text(16.0, 28.0, r#"font-size="17" font-weight="bold""#, title);
    svg += &text(16.0, 48.0, r##"font-size="13" fill="#59636e""##, note);
    for (index, key) in legend.iter().enumerate() {
        let x = 16.0 + 140.0 * index as f64;
        svg += &rect(x, 64.0, 12.0, 12.0, key.colour);
        svg += &text(x + 18.0, 74.5, r#"font-size="13""#, key.name);
    }
    svg
}

pub(crate) fn rect(x: f64, y: f64, width: f64, height: f64, fill: &str) -> String {
    format!(
        r#"<rect x="{x:.1}" y="{y:.1}" width="{width:.1}" height="{height:.1}" fill="{fill}"/>"#
    ) + "\n"
}

pub(crate) fn text(x: f64, y: f64, attributes: &str, content: &str) -> String {
    format!(r#"<text x="{x:.1}" y="{y:.1}" {attributes}>{content}</text>"#) + "\n"
}

/// A line through `points`, each an x and a y.
pub(crate) fn polyline(points: impl Iterator<Item = [f64; 2]>, colour: &str, width: f64) -> String {
    let points: Vec<_> = points.map(|[x, y]| format!("{x:.1},{y:.1}")).collect();
    let points = points.join(" ");
    format!(r#"<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="{width}"/>"#)
        + "\n"
}
