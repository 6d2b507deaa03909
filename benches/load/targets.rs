//! What we hold ourselves to, as ratios within one run. A target whose rows were not measured is left out.

use crate::{
    report::{CEILING, OURS, PEER, Row},
    scenarios::row::*,
};
use std::fmt;

#[derive(serde::Serialize)]
pub struct Verdict {
    name: String,
    value: f64,
    target: String,
    pub met: bool,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let word = if self.met { "met" } else { "MISSED" };
        write!(f, "{word:<8}{:<72}{:>8.2}   {}", self.name, self.value, self.target)
    }
}

type Figure = (&'static str, fn(&Row) -> Option<f64>);
const RATE: Figure = ("rate", |row| row.per_second);
const P99: Figure = ("p99", |row| row.p99_ms);
const WRITES: Figure = ("writes", |row| row.writes);
const CPU: Figure = ("CPU", |row| row.cpu_ms);
const MEMORY: Figure = ("memory", |row| row.peak_mib);

fn at_least(least: f64, measured: Option<(String, f64)>) -> Option<Verdict> {
    measured.map(|(name, value)| Verdict { name, value, target: format!("at least {least:.2}"), met: value >= least })
}

fn at_most(most: f64, measured: Option<(String, f64)>) -> Option<Verdict> {
    measured.map(|(name, value)| Verdict { name, value, target: format!("at most {most:.2}"), met: value <= most })
}

pub fn judge(rows: &[Row]) -> Vec<Verdict> {
    let get = |scenario: &str, operator: &str, figure: Figure| {
        rows.iter().find(|row| row.scenario == scenario && row.operator == operator).and_then(figure.1)
    };
    let to = |other: &str, scenario: &str, figure: Figure| {
        let ratio = get(scenario, OURS, figure)? / get(scenario, other, figure)?;
        Some((format!("{scenario}: {} to the {other}'s", figure.0), ratio))
    };
    let to_own = |base: &str, scenario: &str, figure: Figure| {
        let ratio = get(scenario, OURS, figure)? / get(base, OURS, figure)?;
        Some((format!("{scenario}: {} to \"{base}\"", figure.0), ratio))
    };

    let mut verdicts = Vec::new();
    for scenario in [CREATE, CREATE_MORE] {
        let twice = at_least(2.0, to(PEER, scenario, RATE));
        let mut ceiling = at_least(0.9, to(CEILING, scenario, RATE));
        let frugal = at_most(1.0, to(PEER, scenario, WRITES));
        // Either is enough: twice the peer's rate, or near the ceiling with no more writes than the peer.
        match twice {
            Some(twice) if twice.met || !ceiling.as_ref().is_some_and(|ceiling| ceiling.met) => {
                ceiling = ceiling.filter(|ceiling| ceiling.met || !twice.met);
                verdicts.extend([Some(twice), ceiling]);
            }
            Some(_) => verdicts.extend([ceiling, frugal]),
            None => {}
        }
    }
    verdicts.extend([at_least(5.0, to(PEER, CREATE_DISTANT, RATE)), at_least(3.0, to(PEER, CHANGE_DISTANT, RATE))]);
    for scenario in [ONE_RESYNC, ONE_FLAPPING] {
        verdicts.extend([at_most(1.0, to(PEER, scenario, P99)), at_most(3.0, to_own(ONE_IDLE, scenario, P99))]);
    }
    verdicts.extend([CREATE, CHANGE].map(|scenario| at_most(0.25, to(PEER, scenario, CPU))));
    verdicts.extend([CREATE_STEADY, RESTART].map(|scenario| at_most(1.0 / 3.0, to(PEER, scenario, MEMORY))));
    verdicts.push(at_most(0.2, to(PEER, CROWD[1], MEMORY)));
    for scenario in [RESTART, REST] {
        verdicts.push(at_most(0.0, get(scenario, OURS, WRITES).map(|writes| (format!("{scenario}: writes"), writes))));
    }
    for [base, tenfold] in [[CREATE, CREATE_MORE], CROWD, GROUP] {
        verdicts.extend([CPU, MEMORY].map(|figure| at_most(10.0, to_own(base, tenfold, figure))));
    }
    verdicts.into_iter().flatten().collect()
}
