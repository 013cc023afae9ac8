//! Every sample taken, kept between runs.

use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::Path;
use std::{fmt, fs, io};

#[derive(Default, Serialize, Deserialize)]
pub struct Results {
    pub metrics: BTreeMap<String, Metric>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Metric {
    pub title: String,
    /// By subject, one for each round.
    pub samples: BTreeMap<String, Vec<f64>>,
    /// If set, the samples are a time series with this many seconds between them.
    pub interval: Option<f64>,
}

impl Results {
    pub fn load(dir: &Path) -> io::Result<Self> {
        fs::create_dir_all(dir)?;
        match fs::read(dir.join("results.json")) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Self::default()),
            json => Ok(serde_json::from_slice(&json?)?),
        }
    }

    pub fn save(&self, dir: &Path) -> io::Result<()> {
        fs::write(dir.join("results.json"), serde_json::to_vec_pretty(self)?)
    }

    pub fn replace(&mut self, newer: Self) {
        self.metrics.extend(newer.metrics);
    }

    pub fn add(&mut self, id: &str, title: &str, subject: impl fmt::Display, value: f64) -> &mut Metric {
        let metric = self.metrics.entry(id.to_owned()).or_default();
        metric.title = title.to_owned();
        metric.samples.entry(subject.to_string()).or_default().push(value);
        metric
    }
}

impl Metric {
    /// Taken round by round, so that a slow spell of the machine weighs on both sides.
    pub fn ratio(&self, subject: &str, baseline: &str) -> Option<Spread> {
        let pairs = self.samples.get(subject)?.iter().zip(self.samples.get(baseline)?);
        Some(Spread::of(&pairs.map(|(subject, baseline)| subject / baseline).collect::<Vec<_>>()))
    }
}

#[derive(Clone, Copy)]
pub struct Spread {
    pub low: f64,
    pub median: f64,
    pub high: f64,
}

impl Spread {
    pub fn of(samples: &[f64]) -> Self {
        let mut sorted = samples.to_vec();
        sorted.sort_by(f64::total_cmp);
        let last = sorted.len() - 1;
        Self { low: sorted[0], median: sorted[last / 2].midpoint(sorted[last.div_ceil(2)]), high: sorted[last] }
    }
}

impl fmt::Display for Spread {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Self { low, median, high } = self;
        let digits = [100.0, 10.0].iter().filter(|&&bound| median.abs() < bound).count();
        write!(formatter, "{median:.digits$}")?;
        if low < high { write!(formatter, " ({low:.digits$}–{high:.digits$})") } else { Ok(()) }
    }
}
