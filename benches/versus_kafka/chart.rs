//! The ratios to Kafka as a bar chart, in SVG.

use std::fmt;

use crate::rows::Row;

const WIDTH: f64 = 720.0;
const LABEL_WIDTH: f64 = 130.0;
const LONGEST_BAR: f64 = 530.0;
const TOP: f64 = 48.0;
const LINE: f64 = 24.0;

/// Each row's records per CPU-second as a multiple of Kafka's, the largest first.
pub struct Chart(pub Vec<(Row, f64)>);

impl fmt::Display for Chart {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let unit = LONGEST_BAR / self.0.iter().map(|&(_, ratio)| ratio).fold(1.0, f64::max);
        let bottom = TOP + LINE * self.0.len() as f64;
        let (height, parity) = (bottom + LINE, LABEL_WIDTH + unit);
        writeln!(
            out,
            r#"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" font-family="sans-serif" font-size="13">
<rect width="100%" height="100%" fill="white"/>
<text x="12" y="26" font-size="15">Records per CPU-second of the broker, as a multiple of Apache Kafka 4.4's</text>"#
        )?;
        for (line, (row, ratio)) in self.0.iter().enumerate() {
            let (top, length) = (TOP + LINE * line as f64, ratio * unit);
            let (baseline, label_end) = (top + 14.0, LABEL_WIDTH - 8.0);
            let figure_start = LABEL_WIDTH + length.max(unit) + 6.0;
            writeln!(
                out,
                r#"<text x="{label_end}" y="{baseline}" text-anchor="end">{row}</text>
<rect x="{LABEL_WIDTH}" y="{top}" width="{length:.1}" height="18" fill="steelblue"/>
<text x="{figure_start:.1}" y="{baseline}">{ratio:.1}x</text>"#
            )?;
        }
        writeln!(
            out,
            r#"<path d="M{parity:.1} {}V{bottom}" stroke="black"/>
<text x="{parity:.1}" y="{}" text-anchor="middle">Kafka</text>
</svg>"#,
            TOP - 6.0,
            bottom + 14.0
        )
    }
}
