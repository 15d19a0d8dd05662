//! The lines of `scrapes.jsonl`. A reading with the same series as its target's last one holds only the values that
//! changed, by their places. Any other holds every name and value.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use crate::measure::{Histogram, Moment, Scrape};

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub enum Line {
    Changes(Changes),
    Whole(Scrape),
}

#[derive(Serialize, Deserialize)]
pub struct Changes {
    scenario: String,
    target: String,
    at_ms: Moment,
    changed: Vec<(usize, f64)>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    changed_histograms: Vec<(usize, Histogram)>,
}

/// Each target's last reading that had no error. The writer and the reader of one case each keep one.
#[derive(Default)]
pub struct LastScrapes(HashMap<String, Scrape>);

impl Line {
    pub fn scenario(&self) -> &str {
        match self {
            Self::Changes(Changes { scenario, .. }) | Self::Whole(Scrape { scenario, .. }) => scenario,
        }
    }
}

impl LastScrapes {
    pub fn encode(&mut self, scrape: &Scrape) -> Line {
        let changes = self.remember(scrape).and_then(|last| {
            Some(Changes {
                changed: changed(&last.series, &scrape.series)?,
                changed_histograms: changed(&last.histograms, &scrape.histograms)?,
                scenario: last.scenario,
                target: last.target,
                at_ms: scrape.at,
            })
        });
        changes.map_or_else(|| Line::Whole(scrape.clone()), Line::Changes)
    }

    /// `None` if the line does not fit the one before it.
    pub fn decode(&mut self, line: Line) -> Option<Scrape> {
        let changes = match line {
            Line::Whole(scrape) => {
                self.remember(&scrape);
                return Some(scrape);
            }
            Line::Changes(changes) => changes,
        };
        let last = self.0.get_mut(&changes.target)?;
        last.at = changes.at_ms;
        apply(&mut last.series, changes.changed)?;
        apply(&mut last.histograms, changes.changed_histograms)?;
        Some(last.clone())
    }

    /// Gives the reading that it replaces.
    fn remember(&mut self, scrape: &Scrape) -> Option<Scrape> {
        scrape.error.is_none().then(|| self.0.insert(scrape.target.clone(), scrape.clone()))?
    }
}

/// `None` if the names differ.
fn changed<T: Clone + PartialEq>(last: &[(String, T)], now: &[(String, T)]) -> Option<Vec<(usize, T)>> {
    let has_same_names = last.iter().map(|(name, _)| name).eq(now.iter().map(|(name, _)| name));
    let differing = now.iter().enumerate().filter(|(place, (_, value))| *value != last[*place].1);
    has_same_names.then(|| differing.map(|(place, (_, value))| (place, value.clone())).collect())
}

fn apply<T>(values: &mut [(String, T)], changes: Vec<(usize, T)>) -> Option<()> {
    changes.into_iter().try_for_each(|(place, value)| values.get_mut(place).map(|(_, old)| *old = value))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_saved_once_and_every_reading_comes_back() {
        let scrape = |at: f64, target: &str, series: &[(&str, f64)]| Scrape {
            target: target.into(),
            at: at.into(),
            series: series.iter().map(|(name, value)| (name.to_string(), *value)).collect(),
            histograms: vec![("waits".into(), Histogram { buckets: Vec::new(), sum: Some(series[0].1) })],
            ..Scrape::default()
        };
        let scrapes = [
            scrape(0.0, "a", &[("queue", 1.0), ("limit", 77.0)]),
            scrape(1.0, "b", &[("other", 1.0)]),
            Scrape { target: "a".into(), error: Some("timeout".into()), ..Scrape::default() },
            scrape(2.0, "a", &[("queue", 2.5), ("limit", 77.0)]),
            scrape(3.0, "a", &[("queue", 2.5), ("limit", 77.0)]),
            scrape(4.0, "b", &[("renamed", 1.0)]),
        ];
        let (mut writer, mut reader) = (LastScrapes::default(), LastScrapes::default());
        let lines = scrapes.each_ref().map(|scrape| serde_json::to_string(&writer.encode(scrape)).unwrap());
        assert_eq!(["queue", "77"].map(|text| lines.concat().matches(text).count()), [1, 1]);
        assert_eq!(lines.each_ref().map(|line| reader.decode(serde_json::from_str(line).unwrap()).unwrap()), scrapes);
        assert_eq!(LastScrapes::default().decode(serde_json::from_str(&lines[3]).unwrap()), None);
    }
}
