//! One SVG for each metric: bars with the spread of the rounds, or a line over time.

use crate::results::{Metric, Results, Spread};
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};
use std::path::Path;

type Drawn = Result<(), Box<dyn std::error::Error>>;

const WIDTH: u32 = 720;
const TITLE: (&str, u32) = ("sans-serif", 20);
const LABEL: (&str, u32) = ("sans-serif", 16);
const OURS: RGBColor = RGBColor(31, 111, 178);
const THEIRS: RGBColor = RGBColor(170, 176, 184);

pub fn draw_all(results: &Results, dir: &Path) -> Drawn {
    for (id, metric) in &results.metrics {
        let path = dir.join(format!("{id}.svg"));
        match metric.interval {
            Some(interval) => line(metric, interval, &path)?,
            None => bars(metric, &path)?,
        }
    }
    Ok(())
}

fn bars(metric: &Metric, path: &Path) -> Drawn {
    let mut rows: Vec<_> = metric.samples.iter().map(|(subject, samples)| (subject, Spread::of(samples))).collect();
    rows.sort_by(|a, b| b.1.median.total_cmp(&a.1.median));
    let longest = rows.iter().map(|(_, spread)| spread.high).filter(|high| high.is_finite()).fold(1e-9, f64::max);
    let root = SVGBackend::new(path, (WIDTH, 50 + 32 * rows.len() as u32)).into_drawing_area();
    root.fill(&WHITE)?;
    let mut chart = ChartBuilder::on(&root)
        .caption(&metric.title, TITLE)
        .margin(8)
        .build_cartesian_2d(-0.45 * longest..1.45 * longest, -0.5..rows.len() as f64 - 0.5)?;
    let label = |side| TextStyle::from(LABEL).pos(Pos::new(side, VPos::Center));
    for (row, (subject, spread)) in rows.into_iter().enumerate().filter(|(_, (_, spread))| spread.high.is_finite()) {
        let (y, gap) = (row as f64, 0.02 * longest);
        let colour = if subject == "windlass" { OURS } else { THEIRS };
        chart.draw_series([Rectangle::new([(0.0, y - 0.35), (spread.median, y + 0.35)], colour.filled())])?;
        chart.draw_series([PathElement::new([(spread.low, y), (spread.high, y)], BLACK)])?;
        chart.draw_series([
            Text::new(subject.clone(), (-gap, y), label(HPos::Right)),
            Text::new(spread.to_string(), (spread.high + gap, y), label(HPos::Left)),
        ])?;
    }
    Ok(root.present()?)
}

fn line(metric: &Metric, interval: f64, path: &Path) -> Drawn {
    let values: Vec<f64> = metric.samples.values().flatten().copied().collect();
    let root = SVGBackend::new(path, (WIDTH, 240)).into_drawing_area();
    root.fill(&WHITE)?;
    let mut chart = ChartBuilder::on(&root)
        .caption(&metric.title, TITLE)
        .margin(20)
        .x_label_area_size(40)
        .y_label_area_size(50)
        .build_cartesian_2d(0.0..values.len() as f64 * interval, 0.0..1.2 * Spread::of(&values).high)?;
    chart.configure_mesh().disable_mesh().y_labels(5).label_style(LABEL).x_desc("seconds").draw()?;
    let points = values.iter().enumerate().map(|(index, &value)| (index as f64 * interval, value));
    chart.draw_series(LineSeries::new(points, OURS.stroke_width(2)))?;
    Ok(root.present()?)
}
