//! The rows of a run, as a table and as JSON.

use crate::{Options, plot, targets};
use serde::Serialize;
use serde_json::json;
use std::{fmt, fs, time::Duration};

pub const OURS: &str = "ours";
pub const PEER: &str = "peer";
pub const CEILING: &str = "ceiling";

/// Requests leave out watches and the Lease. Peak memory counts from the operator's start.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Row {
    pub scenario: String,
    pub operator: &'static str,
    /// Clusters, changes or pods.
    pub size: usize,
    pub per_second: Option<f64>,
    pub p50_ms: Option<f64>,
    pub p99_ms: Option<f64>,
    pub requests: Option<f64>,
    pub writes: Option<f64>,
    pub cpu_ms: Option<f64>,
    pub peak_mib: Option<f64>,
}

const COLUMNS: [(&str, usize); 7] =
    [("per second", 1), ("p50 ms", 1), ("p99 ms", 1), ("requests", 0), ("writes", 0), ("CPU ms", 0), ("peak MiB", 1)];

/// By nearest rank.
fn percentile(mut values: Vec<f64>, percent: usize) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    values.get((values.len() * percent).div_ceil(100).checked_sub(1)?).copied()
}

impl Row {
    /// It has no rate if `elapsed` is zero.
    pub fn timed(scenario: &str, operator: &'static str, size: usize, elapsed: Duration, times: Vec<Duration>) -> Self {
        let times: Vec<_> = times.iter().map(|time| time.as_secs_f64() * 1000.0).collect();
        Self {
            scenario: scenario.to_owned(),
            operator,
            size,
            per_second: (!times.is_empty() && !elapsed.is_zero()).then(|| times.len() as f64 / elapsed.as_secs_f64()),
            p50_ms: percentile(times.clone(), 50),
            p99_ms: percentile(times, 99),
            ..Self::default()
        }
    }

    fn figures(&mut self) -> [&mut Option<f64>; COLUMNS.len()] {
        let Self { per_second, p50_ms, p99_ms, requests, writes, cpu_ms, peak_mib, .. } = self;
        [per_second, p50_ms, p99_ms, requests, writes, cpu_ms, peak_mib]
    }
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:<30}{:<9}{:>6}", self.scenario, self.operator, self.size)?;
        self.clone().figures().into_iter().zip(COLUMNS).try_for_each(|(figure, (_, digits))| match figure {
            Some(figure) => write!(f, "{figure:>11.digits$}"),
            None => write!(f, "{:>11}", "-"),
        })
    }
}

pub fn heading() -> String {
    format!("{:<39}{:>6}{}", "", "size", COLUMNS.map(|(name, _)| format!("{name:>11}")).concat())
}

/// One row for all rounds of a scenario and an operator, with the operators of a scenario next to each other.
fn medians(rows: &[Row]) -> Vec<Row> {
    let mut rows = rows.to_vec();
    let order: Vec<_> = rows.iter().map(|row| row.scenario.clone()).collect();
    rows.sort_by_key(|row| {
        let operator = [OURS, PEER, CEILING].iter().position(|name| *name == row.operator);
        (order.iter().position(|name| *name == row.scenario), operator)
    });
    let median = |rounds: &mut [Row]| {
        let mut row = rounds[0].clone();
        for (column, figure) in row.figures().into_iter().enumerate() {
            *figure = percentile(rounds.iter_mut().filter_map(|round| *round.figures()[column]).collect(), 50);
        }
        row
    };
    rows.chunk_by_mut(|a, b| (&a.scenario, a.operator) == (&b.scenario, b.operator)).map(median).collect()
}

/// Prints the table, and writes it, the JSON and the plot. Returns whether every target that could be judged is met.
pub fn write(options: &Options, rounds: &[Row]) -> anyhow::Result<bool> {
    let rows = medians(rounds);
    let verdicts = targets::judge(&rows);
    let lines = [heading()].into_iter().chain(rows.iter().map(Row::to_string)).chain([String::new()]);
    let table = lines.chain(verdicts.iter().map(ToString::to_string)).collect::<Vec<_>>().join("\n") + "\n";
    print!("\n{table}");

    let cores = std::thread::available_parallelism()?.get();
    let json = json!({"options": options, "cores": cores, "rows": rows, "rounds": rounds, "targets": verdicts});
    fs::write(options.out.join("load.txt"), table)?;
    fs::write(options.out.join("load.json"), format!("{json:#}\n"))?;
    plot::draw(&options.out.join("load.svg"), &rows)?;
    println!("\nload.txt, load.json and load.svg are in {}", options.out.display());
    Ok(verdicts.iter().all(|verdict| verdict.met))
}
