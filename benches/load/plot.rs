//! The rows as bars: a panel per figure, and a bar per operator in each scenario.

use crate::report::{CEILING, OURS, PEER, Row};
use plotters::prelude::*;
use std::path::Path;

const COLOURS: [(&str, RGBColor); 3] =
    [(OURS, RGBColor(0, 114, 178)), (PEER, RGBColor(230, 159, 0)), (CEILING, RGBColor(150, 150, 150))];
const LINE: i32 = 13;
const NAMES: i32 = 210;
const PANEL: i32 = 250;

type Panel = (&'static str, fn(&Row) -> Option<f64>);
const PANELS: [Panel; 4] = [
    ("Per second (more is better)", |row| row.per_second),
    ("Event to done, p99 in ms", |row| row.p99_ms.or(row.p50_ms)),
    ("Operator CPU in ms", |row| row.cpu_ms),
    ("Peak memory in MiB", |row| row.peak_mib),
];

/// The figures span five orders of magnitude, so each scenario's longest bar fills its panel.
pub fn draw(path: &Path, rows: &[Row]) -> anyhow::Result<()> {
    let scenarios: Vec<_> = rows.chunk_by(|a, b| a.scenario == b.scenario).collect();
    let size = (NAMES + PANEL * PANELS.len() as i32, LINE * (rows.len() + scenarios.len() + 5) as i32);
    let canvas = SVGBackend::new(path, (size.0 as u32, size.1 as u32)).into_drawing_area();
    canvas.fill(&WHITE)?;
    let write =
        |text: &str, at, colour: RGBColor| canvas.draw_text(text, &("sans-serif", 15).into_font().color(&colour), at);
    for (number, (name, colour)) in (0..).zip(COLOURS) {
        write(name, (10 + number * 50, LINE), colour)?;
    }
    for (number, (title, _)) in (0..).zip(PANELS) {
        write(title, (NAMES + number * PANEL, LINE), BLACK)?;
    }
    let mut top = LINE * 3;
    for rows in scenarios {
        write(&rows[0].scenario, (10, top), BLACK)?;
        for (number, (_, figure)) in (0..).zip(PANELS) {
            let (left, longest) = (NAMES + number * PANEL, rows.iter().filter_map(figure).fold(1e-9, f64::max));
            for (line, row) in (0..).zip(rows) {
                let Some(value) = figure(row) else { continue };
                let colour =
                    COLOURS.iter().find(|(name, _)| *name == row.operator).map_or(BLACK, |(_, colour)| *colour);
                let (right, top) = (left + (value / longest * f64::from(PANEL - 70)) as i32, top + line * LINE);
                canvas.draw(&Rectangle::new([(left, top), (right + 1, top + LINE - 2)], colour.filled()))?;
                write(&format!("{value:.0}"), (right + 5, top), BLACK)?;
            }
        }
        top += LINE * (rows.len() as i32 + 1);
    }
    Ok(canvas.present()?)
}
